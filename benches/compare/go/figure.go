// What a workload reports.

package main

import (
	"fmt"
	"time"
)

// A figure is one measurement. Lower is always better.
type figure struct {
	value float64
	unit  string
}

func nanosEach(total time.Duration, count uint64) figure {
	return figure{float64(total.Nanoseconds()) / float64(count), "ns"}
}

func millis(duration time.Duration) figure {
	return figure{duration.Seconds() * 1e3, "ms"}
}

func bytesEach(total, count uint64) figure {
	return figure{float64(total) / float64(count), "bytes"}
}

func (f figure) String() string {
	return fmt.Sprintf("%.4f %s", f.value, f.unit)
}
