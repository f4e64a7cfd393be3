// Workloads that spread work over goroutines, and gather the results.

package main

import (
	"slices"
	"sync"
	"time"
)

// Keep src/shared/flows.rs the same.
const (
	tinySteps       = 70
	shortSteps      = 350
	stageSteps      = 1_400
	workerCount     = 8
	fanWorkers      = 16
	fanCapacity     = 64
	fanSteps        = 700
	scatterWidth    = 16
	burstWidth      = 64
	burstGap        = 2 * time.Millisecond
	clients         = 100
	servers         = 4
	requestCapacity = 64
	subscribers     = 10_000
	streamCapacity  = 128
	tableUsers      = 64
	tableRows       = 1024
	shardCount      = 32
)

// timeJob times work that churns each item for a number of steps, and checks its digest.
func timeJob(items, steps uint64, work func() uint64) []figure {
	start := time.Now()
	digest := work()
	elapsed := time.Since(start)
	checkDigest(digest, items, steps)
	return []figure{nanosEach(elapsed, items)}
}

func pipeline(stages, steps uint64, capacity int) workload {
	return func(items uint64) []figure {
		return timeJob(items, stages*steps, func() uint64 {
			results := startSource(items, capacity)
			for range stages {
				input, output := results, make(chan uint64, capacity)
				go func() {
					runStage(input, output, steps)
					close(output)
				}()
				results = output
			}
			return digestOf(results)
		})
	}
}

func startSource(items uint64, capacity int) <-chan uint64 {
	output := make(chan uint64, capacity)
	go func() {
		for index := range items {
			output <- seed(index)
		}
		close(output)
	}()
	return output
}

func runStage(input <-chan uint64, output chan<- uint64, steps uint64) {
	for item := range input {
		output <- churn(item, steps)
	}
}

func digestOf(results <-chan uint64) (digest uint64) {
	for result := range results {
		digest ^= result
	}
	return digest
}

func fan(items uint64) []figure {
	return timeJob(items, fanSteps, func() uint64 {
		inputs, results := startSource(items, fanCapacity), make(chan uint64, fanCapacity)
		var finished sync.WaitGroup
		for range fanWorkers {
			finished.Go(func() { runStage(inputs, results, fanSteps) })
		}
		go func() {
			finished.Wait()
			close(results)
		}()
		return digestOf(results)
	})
}

func workers(steps uint64) workload {
	return func(items uint64) []figure {
		return timeJob(items, steps, func() (digest uint64) {
			inputs, digests := startSource(items, 0), make(chan uint64, workerCount)
			for range workerCount {
				go func() {
					var digest uint64
					for item := range inputs {
						digest ^= churn(item, steps)
					}
					digests <- digest
				}()
			}
			for range workerCount {
				digest ^= <-digests
			}
			return digest
		})
	}
}

func perItem(steps uint64) workload {
	return func(items uint64) []figure {
		return timeJob(items, steps, func() uint64 { return scatterAndGather(0, items, steps) })
	}
}

func scatterAndGather(first, count, steps uint64) (digest uint64) {
	results := make([]uint64, count)
	var finished sync.WaitGroup
	finished.Add(int(count))
	for index := range count {
		go func() {
			results[index] = churn(seed(first+index), steps)
			finished.Done()
		}()
	}
	finished.Wait()
	for _, result := range results {
		digest ^= result
	}
	return digest
}

func scatter(rounds uint64) []figure {
	return timeJob(rounds*scatterWidth, fanSteps, func() (digest uint64) {
		for round := range rounds {
			digest ^= scatterAndGather(round*scatterWidth, scatterWidth, fanSteps)
		}
		return digest
	})
}

func bursts(count uint64) []figure {
	var digest uint64
	var durations []time.Duration
	for burst := range count {
		time.Sleep(burstGap)
		start := time.Now()
		digest ^= scatterAndGather(burst*burstWidth, burstWidth, stageSteps)
		durations = append(durations, time.Since(start))
	}
	checkDigest(digest, count*burstWidth, stageSteps)
	slices.Sort(durations)
	return []figure{nanosEach(durations[len(durations)/2], 1)}
}

func forkJoin(leaves uint64) []figure {
	return timeJob(leaves, shortSteps, func() uint64 { return fork(0, leaves) })
}

func fork(first, end uint64) uint64 {
	if end-first == 1 {
		return churn(seed(first), shortSteps)
	}
	middle := (first + end) / 2
	var left struct {
		sync.WaitGroup
		digest uint64
	}
	left.Add(1)
	go func() {
		left.digest = fork(first, middle)
		left.Done()
	}()
	right := fork(middle, end)
	left.Wait()
	return left.digest ^ right
}

func broadcast(messages uint64) []figure {
	var pending sync.WaitGroup
	inboxes := make([]chan uint64, subscribers)
	for index := range inboxes {
		inbox := make(chan uint64, 1)
		defer close(inbox)
		inboxes[index] = inbox
		go func() {
			var expected uint64
			for message := range inbox {
				check(message, expected)
				expected++
				pending.Done()
			}
		}()
	}
	publish := func(message uint64) {
		pending.Add(subscribers)
		for _, inbox := range inboxes {
			inbox <- message
		}
		pending.Wait()
	}
	// Untimed, since it starts the subscribers.
	publish(0)
	start := time.Now()
	for message := range messages {
		publish(message + 1)
	}
	return []figure{nanosEach(time.Since(start), messages*subscribers)}
}
