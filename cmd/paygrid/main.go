// Command paygrid runs a node with the bundled plugins, and is the client for operators.
package main

import (
	"github.com/paygrid/paygrid/cmd"
	"github.com/paygrid/paygrid/plugins/cardpay"
	"github.com/paygrid/paygrid/plugins/push"
)

func main() {
	cmd.Main(
		cardpay.New(),
		push.New(),
	)
}
