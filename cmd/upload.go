package cmd

import (
	"context"
	"net/http"
)

// Upload posts a file, or standard input for "-", as it is read, and decodes the answer.
func (c *cli) Upload(ctx context.Context, path, file string, answer any) error {
	return c.upload(ctx, request{method: http.MethodPost, path: path}, file, answer)
}

func (c *cli) upload(ctx context.Context, r request, file string, answer any) error {
	opened, err := c.open(file)
	if err != nil {
		return err
	}
	defer opened.Close()
	source := &meter{Reader: opened}
	r.body = source
	defer c.showProgress(func() string { return "sending: " + source.String() })()
	return c.exchange(ctx, r, answer)
}
