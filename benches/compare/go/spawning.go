// Workloads that start and finish goroutines.

package main

import (
	"sync"
	"sync/atomic"
	"time"
)

func spawn(goroutines uint64) []figure {
	var ran atomic.Uint64
	var finished sync.WaitGroup
	// One closure for all, so that spawning allocates nothing else.
	body := func() {
		ran.Add(1)
		finished.Done()
	}
	start := time.Now()
	finished.Add(int(goroutines))
	for range goroutines {
		go body()
	}
	finished.Wait()
	check(ran.Load(), goroutines)
	return []figure{nanosEach(time.Since(start), goroutines)}
}

func skynet(leaves uint64) []figure {
	start := time.Now()
	checkSumBelow(sumSubtree(0, leaves), leaves)
	return []figure{millis(time.Since(start))}
}

func sumSubtree(firstLeaf, endLeaf uint64) uint64 {
	if endLeaf-firstLeaf == 1 {
		return firstLeaf
	}
	sums := make(chan uint64, skynetFanOut)
	children := split(firstLeaf, endLeaf, skynetFanOut, func(first, end uint64) {
		go func() { sums <- sumSubtree(first, end) }()
	})
	return receiveSum(sums, children)
}

func receiveSum(numbers <-chan uint64, count int) (sum uint64) {
	for range count {
		sum += <-numbers
	}
	return sum
}

func join(goroutines uint64) []figure {
	start := time.Now()
	result := make(chan uint64, 1)
	var sum uint64
	for index := range goroutines {
		go func() { result <- index }()
		sum += <-result
	}
	checkSumBelow(sum, goroutines)
	return []figure{nanosEach(time.Since(start), goroutines)}
}

func million(goroutines uint64) []figure {
	var released atomic.Uint64
	var arrived, finished sync.WaitGroup
	gate := make(chan struct{})
	body := func() {
		arrived.Done()
		<-gate
		released.Add(1)
		finished.Done()
	}
	bytesBefore := residentBytes()
	parkingStart := time.Now()
	arrived.Add(int(goroutines))
	finished.Add(int(goroutines))
	for range goroutines {
		go body()
	}
	arrived.Wait()
	parkingTime := time.Since(parkingStart)

	// Goroutines announce themselves just before they park, so let the last few do so.
	time.Sleep(settlingTime)
	check(released.Load(), 0)
	bytesParked := max(residentBytes(), bytesBefore) - bytesBefore

	releaseStart := time.Now()
	close(gate)
	finished.Wait()
	check(released.Load(), goroutines)
	return []figure{millis(parkingTime + time.Since(releaseStart)), bytesEach(bytesParked, goroutines)}
}
