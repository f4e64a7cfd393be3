// Workloads in which goroutines compete for Ps.

package main

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

func yields(count uint64) []figure {
	start := time.Now()
	sums := make(chan uint64, yielders)
	started := split(0, count, yielders, func(first, end uint64) {
		go func() {
			var sum uint64
			for number := first; number < end; number++ {
				runtime.Gosched()
				sum += number
			}
			sums <- sum
		}()
	})
	checkSumBelow(receiveSum(sums, started), count)
	return []figure{nanosEach(time.Since(start), count)}
}

func hog(milliseconds uint64) []figure {
	sleepStart := time.Now()
	deadline := sleepStart.Add(time.Duration(milliseconds) * time.Millisecond)
	var stopped sync.WaitGroup
	for range hogSpinnersPerProc * runtime.GOMAXPROCS(0) {
		stopped.Add(1)
		go func() {
			spinUntil(deadline)
			stopped.Done()
		}()
	}
	var lateness []time.Duration
	for sleepStart.Before(deadline) {
		time.Sleep(hogSleep)
		now := time.Now()
		lateness = append(lateness, now.Sub(sleepStart)-hogSleep)
		sleepStart = now
	}
	stopped.Wait()
	slices.Sort(lateness)
	if lateness[0] < 0 {
		panic("a sleep ended early")
	}
	return []figure{millis(lateness[len(lateness)*99/100])}
}

func blocking(goroutines uint64) []figure {
	var sleeps atomic.Uint64
	var finished sync.WaitGroup
	start := time.Now()
	finished.Add(int(goroutines))
	for range goroutines {
		go func() {
			for range kernelSleeps {
				sleepInKernel()
				sleeps.Add(1)
			}
			finished.Done()
		}()
	}
	finished.Wait()
	check(sleeps.Load(), goroutines*kernelSleeps)
	return []figure{millis(time.Since(start))}
}
