// Command paygrid runs a node with the bundled plugins, and is the client for operators.
package main

import (
	"github.com/paygrid/paygrid/cmd"
	"github.com/paygrid/paygrid/plugins/cardpay"
	"github.com/paygrid/paygrid/plugins/push"
	"github.com/paygrid/paygrid/plugins/qrpay"
)

func main() {
	cmd.Main(
		cardpay.New(),
		push.New(),
		qrpay.New(),
	)
}
