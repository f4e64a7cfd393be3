// Workloads that wait for several channels, or for the clock.

package main

import (
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func selects(messages uint64) []figure {
	start := time.Now()
	var inputs [selectSenders]chan uint64
	for index := range inputs {
		input := make(chan uint64, selectCapacity)
		inputs[index] = input
		go func() {
			for message := uint64(index); message < messages; message += selectSenders {
				input <- message
			}
		}()
	}
	var sum uint64
	for range messages {
		select {
		case message := <-inputs[0]:
			sum += message
		case message := <-inputs[1]:
			sum += message
		case message := <-inputs[2]:
			sum += message
		case message := <-inputs[3]:
			sum += message
		}
	}
	checkSumBelow(sum, messages)
	return []figure{nanosEach(time.Since(start), messages)}
}

func timers(sleepers uint64) []figure {
	start := cpuTime()
	var finished atomic.Uint64
	var group sync.WaitGroup
	for sleeper := range sleepers {
		group.Go(func() {
			for nap := range uint64(naps) {
				time.Sleep(napLength(sleeper, nap))
			}
			finished.Add(1)
		})
	}
	group.Wait()
	check(finished.Load(), sleepers)
	return []figure{nanosEach(cpuTime()-start, sleepers*naps)}
}

func napLength(sleeper, nap uint64) time.Duration {
	return time.Duration(1+(sleeper+7*nap)%20) * time.Millisecond
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
