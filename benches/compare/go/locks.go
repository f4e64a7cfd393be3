// Workloads in which goroutines share a lock or another of the sync primitives.
// src/runtimes/goro/locks.rs says what each is for.

package main

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

func mutex(count uint64) []figure {
	var lock sync.Mutex
	var sum uint64
	var finished sync.WaitGroup
	start := time.Now()
	split(0, count, mutexContenders, func(first, end uint64) {
		finished.Add(1)
		go func() {
			for number := first; number < end; number++ {
				lock.Lock()
				sum += number
				lock.Unlock()
			}
			finished.Done()
		}()
	})
	finished.Wait()
	checkSumBelow(sum, count)
	return []figure{nanosEach(time.Since(start), count)}
}

// table takes a power of two, so that it can mask and shift as Rust does with a constant.
func table(shards uint64) workload {
	type shard struct {
		sync.Mutex
		rows []uint64
		_    [96]byte
	}
	mask, shift := shards-1, bits.TrailingZeros64(shards)
	return func(updates uint64) []figure {
		table := make([]shard, shards)
		for index := range table {
			table[index].rows = make([]uint64, tableRows/shards)
		}
		return timeJob(updates, tinySteps, func() (digest uint64) {
			var finished sync.WaitGroup
			split(0, updates, tableUsers, func(first, end uint64) {
				finished.Go(func() {
					for number := first; number < end; number++ {
						value := churn(seed(number), tinySteps)
						row := (value >> 32) % tableRows
						shard := &table[row&mask]
						shard.Lock()
						shard.rows[row>>shift] ^= value
						shard.Unlock()
					}
				})
			})
			finished.Wait()
			for index := range table {
				for _, value := range table[index].rows {
					digest ^= value
				}
			}
			return digest
		})
	}
}

// A crowd is goroutines that each do the same number of rounds.
type crowd struct{ size, rounds uint64 }

func inCrowds(run func(crowd) time.Duration) workload {
	return func(count uint64) (figures []figure) {
		for _, size := range crowds {
			c := crowd{size, (count + size - 1) / size}
			figures = append(figures, nanosEach(run(c), c.total()))
		}
		return figures
	}
}

func (c crowd) total() uint64 {
	return c.size * c.rounds
}

// time takes all of a goroutine's rounds as one function. Go would not inline a function for one
// round, as Rust does.
func (c crowd) time(expected uint64, rounds func() uint64) time.Duration {
	var arrived, gate, finished sync.WaitGroup
	var events atomic.Uint64
	arrived.Add(int(c.size))
	gate.Add(1)
	finished.Add(int(c.size))
	for range c.size {
		go func() {
			arrived.Done()
			gate.Wait()
			events.Add(rounds())
			finished.Done()
		}()
	}
	arrived.Wait()
	start := time.Now()
	gate.Done()
	finished.Wait()
	elapsed := time.Since(start)
	check(events.Load(), expected)
	return elapsed
}

func (c crowd) timeCounting(rounds func() uint64) time.Duration {
	return c.time(c.total()*(c.total()-1)/2, rounds)
}

// A counter lies beside its lock, as it does in Rust.
type counter[Lock any] struct {
	lock  Lock
	value uint64
}

func (c *counter[Lock]) next() uint64 {
	c.value++
	return c.value - 1
}

func mutexTight(c crowd) time.Duration {
	shared := new(counter[sync.Mutex])
	return c.timeCounting(func() (seen uint64) {
		for range c.rounds {
			shared.lock.Lock()
			seen += shared.next()
			shared.lock.Unlock()
		}
		return seen
	})
}

func mutexWork(c crowd) time.Duration {
	shared := new(counter[sync.Mutex])
	return c.timeCounting(func() (seen uint64) {
		for round := range c.rounds {
			churn(round, (seed(round)>>32)%(2*unlockedSteps))
			shared.lock.Lock()
			churn(round, lockedSteps)
			seen += shared.next()
			shared.lock.Unlock()
		}
		return seen
	})
}

func mutexYield(c crowd) time.Duration {
	shared := new(counter[sync.Mutex])
	return c.timeCounting(func() (seen uint64) {
		for range c.rounds {
			shared.lock.Lock()
			runtime.Gosched()
			seen += shared.next()
			shared.lock.Unlock()
		}
		return seen
	})
}

func rwlockRead(c crowd) time.Duration {
	one := &counter[sync.RWMutex]{value: 1}
	return c.time(c.total(), func() (seen uint64) {
		for range c.rounds {
			one.lock.RLock()
			seen += one.value
			one.lock.RUnlock()
		}
		return seen
	})
}

func rwlockWrite(c crowd) time.Duration {
	shared := new(counter[sync.RWMutex])
	return c.timeCounting(func() (seen uint64) {
		for range c.rounds {
			shared.lock.Lock()
			seen += shared.next()
			shared.lock.Unlock()
		}
		return seen
	})
}

func rwlockMixed(c crowd) time.Duration {
	return readAndWrite(c, false)
}

func rwlockYield(c crowd) time.Duration {
	return readAndWrite(c, true)
}

func yieldIf(yields bool) {
	if yields {
		runtime.Gosched()
	}
}

func readAndWrite(c crowd, yields bool) time.Duration {
	one := &counter[sync.RWMutex]{value: 1}
	return c.time(c.total(), func() (seen uint64) {
		for round := range c.rounds {
			if round%(readsPerWrite+1) == readsPerWrite {
				one.lock.Lock()
				one.value = 0
				yieldIf(yields)
				one.value = 1
				seen += one.value
				one.lock.Unlock()
			} else {
				one.lock.RLock()
				yieldIf(yields)
				seen += one.value
				one.lock.RUnlock()
			}
		}
		return seen
	})
}

func condvar(c crowd) time.Duration {
	shared, present := new(counter[sync.Mutex]), c.size
	turn := sync.NewCond(&shared.lock)
	return c.timeCounting(func() (seen uint64) {
		for round := range c.rounds {
			shared.lock.Lock()
			turn.Signal()
			if round+1 == c.rounds {
				present--
			} else if present > 1 {
				turn.Wait()
			}
			seen += shared.next()
			shared.lock.Unlock()
		}
		return seen
	})
}

func once(c crowd) time.Duration {
	onces := make([]sync.Once, c.rounds)
	clear(onces) // So that the pages are there before the clock starts.
	return c.time(c.rounds, func() (runs uint64) {
		for round := range onces {
			onces[round].Do(func() { runs++ })
		}
		return runs
	})
}

func onceLock(c crowd) time.Duration {
	one := sync.OnceValue(func() uint64 { return 1 })
	return c.time(c.total(), func() (seen uint64) {
		for range c.rounds {
			seen += one()
		}
		return seen
	})
}

// Go has no barrier, so this is the usual one on a condition variable.
func barrier(c crowd) time.Duration {
	var arrived, passed uint64
	var lock sync.Mutex
	allArrived := sync.NewCond(&lock)
	return c.time(c.rounds, func() (led uint64) {
		for round := range c.rounds {
			lock.Lock()
			if arrived++; arrived == c.size {
				arrived = 0
				passed++
				led++
				allArrived.Broadcast()
			}
			for passed == round {
				allArrived.Wait()
			}
			lock.Unlock()
		}
		return led
	})
}

func semaphore(c crowd) time.Duration {
	return holdPermits(c, false)
}

func semaphoreYield(c crowd) time.Duration {
	return holdPermits(c, true)
}

// The semaphore of Go's standard library is a buffered channel.
func holdPermits(c crowd, yields bool) time.Duration {
	permits := make(chan struct{}, semaphorePermits)
	return c.time(c.total(), func() (seen uint64) {
		for range c.rounds {
			permits <- struct{}{}
			yieldIf(yields)
			seen++
			<-permits
		}
		return seen
	})
}

func waitGroup(c crowd) time.Duration {
	var group sync.WaitGroup
	defer group.Wait()
	return c.time(c.total(), func() (seen uint64) {
		for range c.rounds {
			group.Add(1)
			group.Done()
			seen++
		}
		return seen
	})
}

func waitGroupWait(c crowd) time.Duration {
	groups := make([]sync.WaitGroup, c.rounds)
	for round := range groups {
		groups[round].Add(int(c.size))
	}
	return c.time(c.total(), func() (seen uint64) {
		for round := range groups {
			groups[round].Done()
			groups[round].Wait()
			seen++
		}
		return seen
	})
}
