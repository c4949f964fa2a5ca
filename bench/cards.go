package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/paygrid/paygrid/internal/dev/loadgen"
)

// A webConn is one client's HTTP connection. Like the drivers of Valkey and PostgreSQL it writes and
// reads on the caller's goroutine, where http.Client takes two more from the servers' cores.
type webConn struct {
	net.Conn
	answers *bufio.Reader
}

func (p *paygridCluster) dial(node int) (*webConn, error) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.Nodes[node%len(p.Nodes)].URL, "http://"))
	if err != nil {
		return nil, err
	}
	return &webConn{conn, bufio.NewReader(conn)}, nil
}

func (c *webConn) send(method, path, body string) error {
	if _, err := fmt.Fprintf(c, "%s %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", method, path, len(body), body); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 {
		answer, _ := io.ReadAll(response.Body) // the status says enough without it
		return fmt.Errorf("%s: %s: %s", path, response.Status, answer)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// pay authorizes and confirms card payments.
func (p *paygridCluster) pay(ctx context.Context, options loadgen.Options) (_ loadgen.Result, err error) {
	conns := make([]*webConn, options.Clients)
	for client := range conns {
		if conns[client], err = p.dial(client); err != nil {
			return loadgen.Result{}, err
		}
		defer conns[client].Close()
	}
	return loadgen.Run(ctx, options, func(_ context.Context, client int, number int64) error {
		payment := loadgen.NewPayment(number)
		body := `{"id":"` + payment.Key + `","system":"` + payment.System + `","merchant":"` + payment.Merchant +
			`","amount":1200,"currency":"JPY","card":{"number":"4111111111111111","expiry":"3912"}}`
		if err := conns[client].send(http.MethodPost, "/v1/card/payments", body); err != nil {
			return err
		}
		return conns[client].send(http.MethodPost, "/v1/card/payments/"+payment.Key+"/confirm", "")
	})
}
