// What goroutines do between calls to the runtime.

package main

import (
	"syscall"
	"time"
)

func seed(index uint64) uint64 {
	return (index + 1) * 0x9E37_79B9_7F4A_7C15
}

// churn steps a xorshift generator. Inlined, it would be optimized away in spinUntil.
//
//go:noinline
func churn(state, steps uint64) uint64 {
	for range steps {
		state ^= state << 13
		state ^= state >> 7
		state ^= state << 17
	}
	return state
}

func spinUntil(deadline time.Time) {
	for time.Until(deadline) > 0 {
		churn(1, jobSteps)
	}
}

// sleepInKernel blocks the calling thread, as a slow system call would.
func sleepInKernel() {
	remaining := syscall.NsecToTimespec(kernelSleep.Nanoseconds())
	for {
		switch err := syscall.Nanosleep(&remaining, &remaining); err {
		case nil:
			return
		case syscall.EINTR:
		default:
			panic(err)
		}
	}
}
