package cardpay

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
)

func settleCommand(cli plugin.CLI) *cobra.Command {
	var (
		refundID, captureID string
		unpaid, restore     bool
	)
	command := paymentCommand(cli, "settle ID", "Record that a payment which needed attention was dealt with", http.MethodPost, "/settle")
	command.Long = command.Short + ".\n\nA reversal, capture or refund that does not get through ends as done, with nothing more sent: make sure\n" +
		"first that the money has moved. A declined capture is given up, and its amount is released."
	command.Example = "  paygrid payment settle order-1\n  paygrid payment settle order-1 --refund r1 --declined\n  paygrid payment settle --restore"
	flags := command.Flags()
	flags.StringVar(&refundID, "refund", "", "end only the refund with this `id`, as refunded")
	flags.StringVar(&captureID, "capture", "", "end only the capture with this `id`, as captured")
	flags.BoolVar(&unpaid, "declined", false, "end that refund or capture as declined: it was not paid, and its amount is free again")
	flags.BoolVar(&restore, "restore", false, "with no ID: all that a restore lost has been replayed, so all payments take refunds and captures again")
	command.Args = func(command *cobra.Command, args []string) error {
		switch {
		case restore && (len(args) > 0 || refundID+captureID != "" || unpaid):
			return errors.New("--restore is for all payments, so it takes no ID, --refund, --capture or --declined")
		case restore:
			return nil
		case refundID != "" && captureID != "":
			return errors.New("give --refund or --capture, not both")
		case refundID+captureID == "" && (unpaid || flags.Changed("refund") || flags.Changed("capture")):
			return errors.New("give the refund's id with --refund, or the capture's with --capture")
		}
		return cobra.ExactArgs(1)(command, args)
	}
	settlePayment := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if restore {
			var done settledRestore
			if err := cli.Call(command.Context(), http.MethodPost, restorePath+"/settle", nil, &done); err != nil {
				return err
			}
			return cli.Print(done, [][]string{{"Payments from before " + done.Rewound.Format(toTheMillisecond) + " take refunds again, and captures."}})
		}
		if refundID+captureID == "" || !isIdentifier(args[0]) {
			return settlePayment(command, args)
		}
		k, p := refunds, payment{}
		if captureID != "" {
			k = captures
		}
		body := map[string]string{k.name: refundID + captureID, "status": cmp.Or(nameIf(declined, unpaid), k.done)}
		if err := cli.Call(command.Context(), http.MethodPost, paymentsPath+"/"+args[0]+"/settle-"+k.name, body, &p); err != nil {
			return err
		}
		return cli.Print(p, p.describe())
	}
	return command
}
