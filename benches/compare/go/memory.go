// The memory gauge of million.

package main

import (
	"fmt"
	"os"
	"strings"
)

// residentBytes includes page tables, which widely spaced stacks make significant.
func residentBytes() uint64 {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		panic(err)
	}
	var total uint64
	for _, field := range []string{"VmRSS:", "VmPTE:"} {
		_, rest, _ := strings.Cut(string(status), field)
		var kibibytes uint64
		if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
			panic("/proc/self/status has no " + field)
		}
		total += kibibytes * 1024
	}
	return total
}
