package grid

import "context"

// CallWebhook posts a JSON body once, with the headers of a listener's webhook, and signed unless secret
// is empty. It is for a handler that chooses the address for each task: give it the job's ID, and return
// its error, which heeds Retry-After and never holds the address's path or query. A ctx without a
// deadline gets 30 seconds.
func (g *Grid) CallWebhook(ctx context.Context, address, secret, id string, body []byte) error {
	host, err := g.host()
	if err != nil {
		return err
	}
	return host.CallWebhook(ctx, address, secret, id, body)
}
