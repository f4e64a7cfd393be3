// Workloads that derive and cancel contexts.

package main

import (
	"context"
	"sync"
	"time"
)

func withCancel(count uint64) []figure {
	return underEachParent(count, func(parent context.Context) {
		ctx, cancel := context.WithCancel(parent)
		cancel()
		checkEnded(ctx, true)
	})
}

func withTimeout(count uint64) []figure {
	return underEachParent(count, func(parent context.Context) {
		ctx, cancel := context.WithTimeout(parent, contextTimeout)
		checkEnded(ctx, false)
		cancel()
	})
}

func withTimeoutWatched(count uint64) []figure {
	return underEachParent(count, func(parent context.Context) {
		ctx, cancel := context.WithTimeout(parent, contextTimeout)
		select {
		case <-ctx.Done():
			panic("the context has ended too soon")
		default:
		}
		cancel()
	})
}

func isDone(count uint64) []figure {
	ctx, cancel := context.WithTimeout(context.Background(), contextTimeout)
	defer cancel()
	start := time.Now()
	for range count {
		checkEnded(ctx, false)
	}
	return []figure{nanosEach(time.Since(start), count)}
}

func checkEnded(ctx context.Context, expected bool) {
	if (ctx.Err() != nil) != expected {
		panic("the context is in the wrong state")
	}
}

func underEachParent(count uint64, round func(context.Context)) []figure {
	root, cancel := context.WithCancel(context.Background())
	defer cancel()
	measure := func(parent context.Context, goroutines uint64) figure {
		var finished sync.WaitGroup
		start := time.Now()
		split(0, count, goroutines, func(first, end uint64) {
			finished.Add(1)
			go func() {
				for range end - first {
					round(parent)
				}
				finished.Done()
			}()
		})
		finished.Wait()
		return nanosEach(time.Since(start), count)
	}
	return []figure{measure(context.Background(), 1), measure(root, 1), measure(root, contextSharers)}
}

func cancelMany(children uint64) []figure {
	return []figure{nanosEach(cancelIdle(children), children), nanosEach(cancelAwaited(children), children)}
}

// childOf leaves the child to be cancelled through its parent.
func childOf(parent context.Context) context.Context {
	child, cancel := context.WithCancel(parent)
	_ = cancel
	return child
}

func cancelIdle(count uint64) time.Duration {
	root, cancel := context.WithCancel(context.Background())
	children := make([]context.Context, count)
	for index := range children {
		children[index] = childOf(root)
	}
	start := time.Now()
	cancel()
	elapsed := time.Since(start)
	for _, child := range children {
		checkEnded(child, true)
	}
	return elapsed
}

func cancelAwaited(count uint64) time.Duration {
	root, cancel := context.WithCancel(context.Background())
	var arrived, finished sync.WaitGroup
	arrived.Add(int(count))
	finished.Add(int(count))
	for range count {
		child := childOf(root)
		go func() {
			done := child.Done()
			arrived.Done()
			<-done
			finished.Done()
		}()
	}
	arrived.Wait()
	start := time.Now()
	cancel()
	finished.Wait()
	return time.Since(start)
}
