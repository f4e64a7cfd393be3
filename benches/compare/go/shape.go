// The fixed dimensions of the workloads. Keep src/shared/shape.rs the same.

package main

import "time"

const (
	skynetFanOut       = 10
	yielders           = 100
	mpmcSenders        = 4
	mpmcReceivers      = 4
	mpmcCapacity       = 128
	selectSenders      = 4
	selectCapacity     = 16
	naps               = 10
	mutexContenders    = 100
	readsPerWrite      = 9
	semaphorePermits   = 4
	lockedSteps        = 35
	unlockedSteps      = 210
	settlingTime       = 10 * time.Millisecond
	hogSpinnersPerProc = 4
	hogSleep           = time.Millisecond
	kernelSleeps       = 10
	kernelSleep        = 5 * time.Millisecond
	contextSharers     = 100
	contextTimeout     = time.Hour
	replyTimeout       = time.Second
	jobSteps           = 7_000
)

// crowds are how many goroutines share a primitive in the sync group.
var crowds = []uint64{1, 2, 100, 10_000}

// split visits nearly equal parts of [start, end), skipping empty ones, and counts the visits.
func split(start, end, parts uint64, visit func(start, end uint64)) (visits int) {
	partLength := (end - start + parts - 1) / parts
	for ; start < end; start += partLength {
		visit(start, min(end, start+partLength))
		visits++
	}
	return visits
}
