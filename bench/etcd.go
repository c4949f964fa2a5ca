package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// startEtcd runs three members with default settings, and connects a client to each. sharedLease
// says whether entries that are scheduled for one deadline have one lease.
func startEtcd(sharedLease bool) func(context.Context, settings, *site.Site) (*subject, error) {
	return func(ctx context.Context, s settings, at *site.Site) (*subject, error) {
		clients, err := spawnEtcd(s, at)
		if err != nil {
			return nil, err
		}
		var stores []loadgen.Store
		for _, address := range clients {
			store := &etcdStore{sharedLease: sharedLease}
			if store.Client, err = etcd.New(etcd.Config{Endpoints: []string{address}, Logger: zap.NewNop()}); err != nil {
				return nil, err
			}
			at.OnClose(func() { _ = store.Close() })
			err := site.Await(ctx, func(ctx context.Context) (err error) {
				store.lease, err = store.leaseUntil(ctx, time.Now().Add(ttl))
				return err
			})
			if err != nil {
				return nil, err
			}
			stores = append(stores, store)
		}
		notice := 35 * time.Second
		if sharedLease {
			notice = 15 * time.Second
		}
		return &subject{copies: 3, warmUp: time.Second, notice: notice, run: runOn(stores...), schedule: stores[0].(*etcdStore).schedule}, nil
	}
}

func spawnEtcd(s settings, at *site.Site) (clients []string, err error) {
	addresses, err := localcluster.FreeAddresses(6)
	if err != nil {
		return nil, err
	}
	peers, clients := addresses[:3], addresses[3:]
	var members, routes []string
	for i, peer := range peers {
		route, err := at.Route(peer)
		if err != nil {
			return nil, err
		}
		members, routes = append(members, fmt.Sprintf("e%d=http://%s", i, route)), append(routes, "http://"+route)
	}
	for i := range peers {
		name, peer, client := fmt.Sprint("e", i), "http://"+peers[i], "http://"+clients[i]
		command := exec.Command(filepath.Join(s.binaries, "etcd"), "--name", name, "--log-level", "error", "--initial-cluster", strings.Join(members, ","),
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", routes[i], "--listen-client-urls", client, "--advertise-client-urls", client)
		if err := at.Spawn(name, command, syscall.SIGKILL); err != nil {
			return nil, err
		}
	}
	return clients, nil
}

// etcdStore shares one lease among the keys that it puts, which is etcd's cheapest TTL: it saves a
// write for each.
type etcdStore struct {
	*etcd.Client
	lease       etcd.OpOption
	sharedLease bool
}

func (s *etcdStore) leaseUntil(ctx context.Context, deadline time.Time) (etcd.OpOption, error) {
	lease, err := s.Grant(ctx, int64(math.Ceil(time.Until(deadline).Seconds())))
	if err != nil {
		return nil, err
	}
	return etcd.WithLease(lease.ID), nil
}

func (s *etcdStore) schedule(ctx context.Context, deadlines []time.Time, heard func(string)) error {
	deletions := s.Watch(ctx, expiring(0).Key, etcd.WithFromKey(), etcd.WithFilterPut())
	go func() {
		for reply := range deletions {
			for _, event := range reply.Events {
				heard(string(event.Kv.Key))
			}
		}
	}()
	shared, err := s.leaseUntil(ctx, deadlines[0])
	if err != nil {
		return err
	}
	return inPieces(ctx, 0, int64(len(deadlines)), 100, 256, func(ctx context.Context, from, to int64) (err error) {
		var puts []etcd.Op
		for i := from; i < to; i++ {
			lease := shared
			if !s.sharedLease {
				if lease, err = s.leaseUntil(ctx, deadlines[i]); err != nil {
					return err
				}
			}
			puts = append(puts, etcd.OpPut(expiring(int(i)).Key, expiring(int(i)).Value, lease))
		}
		_, err = s.Txn(ctx).Then(puts...).Commit()
		return err
	})
}

func (s *etcdStore) Put(ctx context.Context, p loadgen.Payment, _ time.Duration) error {
	_, err := s.Client.Put(ctx, p.Key, p.Value, s.lease)
	return err
}

func (s *etcdStore) Get(ctx context.Context, key string) (string, error) {
	reply, err := s.Client.Get(ctx, key)
	if err != nil || len(reply.Kvs) == 0 {
		return "", err
	}
	return string(reply.Kvs[0].Value), nil
}

func limitPrefixes(p loadgen.Payment) map[string]int64 {
	return map[string]int64{p.Merchant + "/": loadgen.MerchantLimit, p.Acquirer + "/": loadgen.AcquirerLimit, p.System + "/": loadgen.SystemLimit}
}

// Admit puts a key under each limit's prefix and counts the prefixes, in one transaction. etcd cannot
// make a put depend on a count, so a caller that is over would have to take its keys out again.
func (s *etcdStore) Admit(ctx context.Context, p loadgen.Payment, _ time.Duration) error {
	var ops []etcd.Op
	var limits []int64
	for prefix, limit := range limitPrefixes(p) {
		ops = append(ops, etcd.OpPut(prefix+p.Key, "", s.lease), etcd.OpGet(prefix, etcd.WithPrefix(), etcd.WithCountOnly()))
		limits = append(limits, limit)
	}
	reply, err := s.Txn(ctx).Then(ops...).Commit()
	for i := 0; err == nil && i < len(limits); i++ {
		if reply.Responses[2*i+1].GetResponseRange().Count > limits[i] {
			err = errors.New("over a limit")
		}
	}
	return err
}

func (s *etcdStore) Release(ctx context.Context, p loadgen.Payment) error {
	var ops []etcd.Op
	for prefix := range limitPrefixes(p) {
		ops = append(ops, etcd.OpDelete(prefix+p.Key))
	}
	_, err := s.Txn(ctx).Then(ops...).Commit()
	return err
}

func (s *etcdStore) Confirm(ctx context.Context, p loadgen.Payment) (bool, error) {
	reply, err := s.Delete(ctx, p.Key)
	return err == nil && reply.Deleted == 1, err
}
