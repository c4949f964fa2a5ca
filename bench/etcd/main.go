// Command etcd is the stock etcd server, built from its module so that the benchmark needs only Go.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
