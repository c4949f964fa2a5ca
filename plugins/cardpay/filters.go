package cardpay

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
)

// addFilters gives a command the flags that select payments, and returns what reads them.
func addFilters(command *cobra.Command) func() (url.Values, error) {
	usages := map[string]string{
		"status": "only payments with this `status`", "system": "only those of this calling `system`",
		"merchant": "only those of this `merchant`", "acquirer": "only those sent to this `acquirer`",
		"amount":        "only those of this `amount`, in minor units",
		"last4":         "only those whose card ends in these four `digits`",
		"approval-code": "only those with this approval `code`",
		"reference":     "only the one that has this retrieval `reference`, or a capture or refund with it",
		"from":          "only those created at or after this `time`, such as 2026-12-25T00:00:00Z",
		"until":         "only those created before this `time`",
	}
	flags := command.Flags()
	for name, usage := range usages {
		flags.String(name, "", usage)
	}
	attention := flags.Bool("attention", false, "only those that need an operator")
	metadata := flags.StringArray("metadata", nil, "only those with this `key=value` in their metadata; can be repeated")
	return func() (url.Values, error) {
		query := url.Values{}
		for _, pair := range *metadata {
			key, value, ok := strings.Cut(pair, "=")
			if !ok {
				return nil, errors.New("--metadata takes a key and its value, as in order=A-17")
			}
			query.Add(metadataParam+key, value)
		}
		for name := range usages {
			if flag := flags.Lookup(name); flag.Value.String() != "" {
				query.Set(strings.ReplaceAll(name, "-", "_"), flag.Value.String())
			} else if flag.Changed {
				return nil, fmt.Errorf("--%s is empty; give it a value, or leave it out to list all", name)
			}
		}
		if *attention {
			query.Set("attention", "true")
		}
		return query, nil
	}
}

// eachPayment visits up to limit payments that pass the query, or all of them for 0, and reports
// whether it stopped short.
func eachPayment(command *cobra.Command, cli plugin.CLI, query url.Values, limit int, visit func(payment) error) (more bool, err error) {
	for seen := 0; limit == 0 || seen < limit; {
		size := maxPage
		if limit > 0 {
			size = min(size, limit-seen)
		}
		query.Set("limit", strconv.Itoa(size))
		var answer page
		if err := cli.Call(command.Context(), http.MethodGet, paymentsPath+"?"+query.Encode(), nil, &answer); err != nil {
			return false, err
		}
		for _, p := range answer.Payments {
			if err := visit(p); err != nil {
				return false, err
			}
		}
		if answer.Next == "" {
			return false, nil
		}
		seen += len(answer.Payments)
		query.Set("cursor", answer.Next)
	}
	return true, nil
}
