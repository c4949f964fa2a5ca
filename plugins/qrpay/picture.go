package qrpay

import (
	"fmt"
	"os"

	"github.com/skip2/go-qrcode"
	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
)

const pixelsPerModule = 12

func asPNG(payload string) ([]byte, error) {
	return qrcode.Encode(payload, qrcode.Medium, -pixelsPerModule) // a negative size is per module
}

// pictures are the forms in which a command puts a code out, beside its text.
type pictures struct {
	png      string
	terminal bool
}

func (p *pictures) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&p.png, "png", "", "write the code to this `file`")
	command.Flags().BoolVar(&p.terminal, "terminal", false, "draw the code on standard error, for a dark background")
}

func (p *pictures) print(cli plugin.CLI, command *cobra.Command, payload string) error {
	if p.png != "" {
		image, err := asPNG(payload)
		if err != nil {
			return err
		}
		if err := os.WriteFile(p.png, image, 0o644); err != nil {
			return err
		}
	}
	if p.terminal {
		symbol, err := qrcode.New(payload, qrcode.Medium)
		if err != nil {
			return err
		}
		fmt.Fprint(command.ErrOrStderr(), symbol.ToSmallString(false))
	}
	return cli.Print(issuedCode{payload}, [][]string{{payload}})
}
