// Runs one workload on GOMAXPROCS Ps and prints its figures, one per line.
package main

import (
	"fmt"
	"os"
	"strconv"
)

type workload func(size uint64) []figure

var workloads = map[string]workload{
	"spawn":              spawn,
	"skynet":             skynet,
	"join":               join,
	"million":            million,
	"ping-pong":          pingPong,
	"thread-ping-pong":   threadPingPong,
	"timeout":            timeout,
	"mpmc":               mpmc,
	"select":             selects,
	"timers":             timers,
	"mutex":              mutex,
	"mutex-tight":        inCrowds(mutexTight),
	"mutex-work":         inCrowds(mutexWork),
	"mutex-yield":        inCrowds(mutexYield),
	"rwlock-read":        inCrowds(rwlockRead),
	"rwlock-write":       inCrowds(rwlockWrite),
	"rwlock-mixed":       inCrowds(rwlockMixed),
	"rwlock-yield":       inCrowds(rwlockYield),
	"condvar":            inCrowds(condvar),
	"once":               inCrowds(once),
	"once-lock":          inCrowds(onceLock),
	"barrier":            inCrowds(barrier),
	"semaphore":          inCrowds(semaphore),
	"semaphore-yield":    inCrowds(semaphoreYield),
	"wait-group":         inCrowds(waitGroup),
	"wait-group-wait":    inCrowds(waitGroupWait),
	"yield":              yields,
	"pread":              pread,
	"serve-echo":         serveEcho,
	"serve-http":         serveHTTP,
	"serve-udp":          serveUDP,
	"serve-web":          serveWeb,
	"hog":                hog,
	"blocking":           blocking,
	"blocking-announced": blocking, // Go announces every system call itself.

	"pipeline":            pipeline(4, stageSteps, 16),
	"pipeline-short":      pipeline(8, tinySteps, 16),
	"pipeline-unbuffered": pipeline(4, shortSteps, 0),
	"fan":                 fan,
	"scatter":             scatter,
	"workers":             workers(jobSteps),
	"workers-short":       workers(shortSteps),
	"per-item":            perItem(jobSteps),
	"per-item-short":      perItem(shortSteps),
	"fork-join":           forkJoin,
	"bursts":              bursts,
	"broadcast":           broadcast,
	"requests":            requests,
	"large":               large,
	"from-thread":         fromThread,
	"to-future":           toFuture,
	"one-lock":            table(1),
	"shards":              table(shardCount),

	"with-cancel":          withCancel,
	"with-timeout":         withTimeout,
	"with-timeout-watched": withTimeoutWatched,
	"is-done":              isDone,
	"cancel-many":          cancelMany,
}

func main() {
	if len(os.Args) < 3 || len(os.Args) > 4 {
		exitWith("usage: %s WORKLOAD SIZE [WARM_UP_SIZE]", os.Args[0])
	}
	run, found := workloads[os.Args[1]]
	if !found {
		exitWith("this runtime has no workload named %q", os.Args[1])
	}
	size := parseSize(os.Args[2])
	if len(os.Args) == 4 {
		run(parseSize(os.Args[3]))
	}
	for _, result := range run(size) {
		fmt.Println(result)
	}
}

func parseSize(text string) uint64 {
	size, err := strconv.ParseUint(text, 10, 64)
	if err != nil || size == 0 {
		exitWith("a size must be a positive number, not %q", text)
	}
	return size
}

func exitWith(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", arguments...)
	os.Exit(2)
}
