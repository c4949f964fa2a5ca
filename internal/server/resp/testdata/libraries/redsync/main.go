// Command redsync tries that library. Each argument is a server, as the addresses of its nodes with commas between.
package main

import (
	"context"
	"log"
	"os"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

func main() {
	for _, server := range os.Args[1:] {
		expect := func(what string, holds bool) {
			if !holds {
				log.Fatalf("%s: could not %s", server, what)
			}
		}
		done := func(ok bool, err error) bool { return ok && err == nil }
		connect := func(address string) (*redis.Client, *redsync.Mutex) {
			client := redis.NewClient(&redis.Options{Addr: address, ReadTimeout: time.Minute})
			return client, redsync.New(goredis.NewPool(client)).NewMutex("go-lock", redsync.WithExpiry(time.Hour))
		}
		nodes := strings.Split(server, ",")
		client, mine := connect(nodes[0])
		_, theirs := connect(nodes[len(nodes)-1])

		expect("lock", mine.TryLock() == nil)
		expect("keep another out", theirs.TryLock() != nil)
		expect("extend", done(mine.Extend()))
		expect("unlock", done(mine.Unlock()))
		expect("lock again", mine.TryLock() == nil)
		expect("let it expire", done(client.PExpire(context.Background(), "go-lock", time.Millisecond).Result()))
		expect("take over", theirs.Lock() == nil)
		expect("refuse the loser", !done(mine.Extend()) && !done(mine.Unlock()))
		expect("unlock after that", done(theirs.Unlock()))
	}
}
