// Checks that a workload did all of its work.

package main

import "fmt"

func check(actual, expected uint64) {
	if actual != expected {
		panic(fmt.Sprintf("wrong result: got %d, expected %d", actual, expected))
	}
}

func checkSumBelow(sum, count uint64) {
	check(sum, count*(count-1)/2)
}

// checkDigest needs only one call of churn, which is linear over exclusive or.
func checkDigest(digest, count, steps uint64) {
	var seeds uint64
	for index := range count {
		seeds ^= seed(index)
	}
	check(digest, churn(seeds, steps))
}
