package qrpay

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/paging"
)

func (*qrPlugin) Commands(cli plugin.CLI) {
	merchants := &cobra.Command{Use: "merchant COMMAND", Short: "Register merchants, issue their codes, and list their payments"}
	merchants.AddCommand(putCommand(cli), listCommand(cli), codeCommand(cli), paymentsCommand(cli), removeCommand(cli))
	qr := &cobra.Command{Use: "qr COMMAND", Short: "Read and make QR codes, register merchants, and settle payments"}
	qr.AddCommand(decodeCommand(cli), encodeCommand(cli), merchants, paymentCommand(cli))
	cli.Add(qr)
	cli.AddSimulator(simulateCommand())
}

// shopFields are where the flags that describe a shop go.
type shopFields struct{ name, city, localName, language, postcode, country, currency, category *string }

func addShopFlags(flags *pflag.FlagSet, to shopFields) {
	flags.StringVar(to.name, "name", "", "the shop's `name` in Latin letters, at most 25")
	flags.StringVar(to.city, "city", "", "its `city` in Latin letters, at most 15")
	flags.StringVar(to.localName, "local-name", "", "its `name` in its own script")
	flags.StringVar(to.language, "language", "", "the `code` of that name's language, such as JA (default: the country's)")
	flags.StringVar(to.postcode, "postcode", "", "its `postcode`")
	flags.StringVar(to.country, "country", "", "its country's `code`, such as JP")
	flags.StringVar(to.currency, "currency", "", "its currency's `code`, such as JPY")
	flags.StringVar(to.category, "category", "", "its merchant category `code`, such as 5812")
}

// onMerchant returns a command whose one argument is a merchant's ID.
func onMerchant(verb, short string, run func(command *cobra.Command, path string) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if !merchantID.MatchString(args[0]) {
				return errMerchantID
			}
			return run(command, merchantsPath+"/"+args[0])
		},
	}
}

func putCommand(cli plugin.CLI) *cobra.Command {
	var m merchant
	command := onMerchant("put", "Register a merchant, or replace its record", func(command *cobra.Command, path string) error {
		if err := cli.Call(command.Context(), http.MethodPut, path, m, &m); err != nil {
			return err
		}
		return cli.Print(m, merchantTable(m))
	})
	flags := command.Flags()
	flags.SortFlags = false
	addShopFlags(flags, shopFields{&m.Name, &m.City, &m.LocalName, &m.Language, &m.Postcode, &m.Country, &m.Currency, &m.Category})
	flags.BoolVar(&m.JPQR, "jpqr", false, "issue JPQR codes; ID is then the store ID of 29 digits")
	flags.Int64Var(&m.MaxAmount, "max-amount", 0, "the most that one payment may be, in minor `units`")
	flags.StringVar(&m.System, "system", "", "the calling `system` whose tenants' tokens reach it")
	return command
}

func listCommand(cli plugin.CLI) *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List merchants", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			all, err := paging.All(command.Context(), cli, merchantsPath+"?cursor=", func(p merchantPage) ([]merchant, string) { return p.Merchants, p.Next })
			if err != nil {
				return err
			}
			slices.SortFunc(all, func(a, b merchant) int { return strings.Compare(a.ID, b.ID) })
			return cli.Print(merchantPage{Merchants: all}, merchantTable(all...))
		},
	}
}

func merchantTable(merchants ...merchant) [][]string {
	table := [][]string{{"ID", "NAME", "CITY", "COUNTRY", "CURRENCY", "CATEGORY", "SYSTEM"}}
	for _, m := range merchants {
		table = append(table, []string{m.ID, m.Name, m.City, m.Country, m.Currency, m.Category, cmp.Or(m.System, "-")})
	}
	return table
}

func codeCommand(cli plugin.CLI) *cobra.Command {
	var (
		amount int64
		output pictures
	)
	command := onMerchant("code", "Issue a merchant's code", func(command *cobra.Command, path string) error {
		if path += "/code"; command.Flags().Changed("minor-units") {
			path += "?amount=" + strconv.FormatInt(amount, 10)
		}
		var code issuedCode
		if err := cli.Call(command.Context(), http.MethodGet, path, nil, &code); err != nil {
			return err
		}
		return output.print(cli, command, code.Payload)
	})
	command.Flags().Int64Var(&amount, "minor-units", 0, "a fixed `amount`; without one the customer types it")
	output.addFlags(command)
	return command
}

func removeCommand(cli plugin.CLI) *cobra.Command {
	return onMerchant("rm", "Remove a merchant, whose codes then stop working", func(command *cobra.Command, path string) error {
		return cli.Call(command.Context(), http.MethodDelete, path, nil, nil)
	})
}
