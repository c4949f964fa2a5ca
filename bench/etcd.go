package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/paygrid/paygrid/internal/load"
	"github.com/paygrid/paygrid/internal/localcluster"
)

// startEtcd runs three members with default settings, and connects a client to each.
func startEtcd(ctx context.Context, at *site) ([]load.Store, error) {
	binary, err := filepath.Abs(filepath.Join(at.binaries, "etcd"))
	if err != nil {
		return nil, err
	}
	addresses, err := localcluster.FreeAddresses(6)
	if err != nil {
		return nil, err
	}
	peers, clients := addresses[:3], addresses[3:]
	var members []string
	for i, peer := range peers {
		members = append(members, fmt.Sprintf("e%d=http://%s", i, peer))
	}
	var stores []load.Store
	for i := range peers {
		name, peer, client := fmt.Sprint("e", i), "http://"+peers[i], "http://"+clients[i]
		err := at.spawn(name, binary, "--name", name, "--log-level", "error", "--initial-cluster", strings.Join(members, ","),
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--listen-client-urls", client, "--advertise-client-urls", client)
		if err != nil {
			return nil, err
		}
	}
	for _, address := range clients {
		store := &etcdStore{}
		if store.Client, err = etcd.New(etcd.Config{Endpoints: []string{address}, Logger: zap.NewNop()}); err != nil {
			return nil, err
		}
		at.onClose(func() { _ = store.Close() })
		err := await(ctx, func(ctx context.Context) error {
			lease, err := store.Grant(ctx, int64(ttl.Seconds()))
			if err == nil {
				store.lease = etcd.WithLease(lease.ID)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		stores = append(stores, store)
	}
	return stores, nil
}

// etcdStore shares one lease among its keys, which is etcd's cheapest TTL: it saves a write for each.
type etcdStore struct {
	*etcd.Client
	lease etcd.OpOption
}

func (s *etcdStore) Put(ctx context.Context, p load.Payment, _ time.Duration) error {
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

func limitPrefixes(p load.Payment) map[string]int64 {
	return map[string]int64{p.Merchant + "/": load.MerchantLimit, p.Acquirer + "/": load.AcquirerLimit, p.System + "/": load.SystemLimit}
}

// Admit puts a key under each limit's prefix and counts the prefixes, in one transaction. etcd cannot
// make a put depend on a count, so a caller that is over would have to take its keys out again.
func (s *etcdStore) Admit(ctx context.Context, p load.Payment, _ time.Duration) error {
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

func (s *etcdStore) Release(ctx context.Context, p load.Payment) error {
	var ops []etcd.Op
	for prefix := range limitPrefixes(p) {
		ops = append(ops, etcd.OpDelete(prefix+p.Key))
	}
	_, err := s.Txn(ctx).Then(ops...).Commit()
	return err
}

func (s *etcdStore) Confirm(ctx context.Context, p load.Payment) (bool, error) {
	reply, err := s.Delete(ctx, p.Key)
	return err == nil && reply.Deleted == 1, err
}
