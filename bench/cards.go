package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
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

func (c *webConn) send(method, path, body string) error { return c.ask(method, path, body, io.Discard) }

func (c *webConn) ask(method, path, body string, answer io.Writer) error {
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
	_, err = io.Copy(answer, response.Body)
	return err
}

// A purchase is a payment with one of 20,000 amounts, and a card of its own.
type purchase struct {
	loadgen.Payment
	amount int
	card   string
}

func newPurchase(number int64) purchase {
	random := rand.NewPCG(uint64(number), 1)
	card, sum := strconv.AppendUint(nil, 4e14+random.Uint64()%1e14, 10), 0
	for i, digit := range card { // Luhn's check
		value := int(digit-'0') * (2 - i%2)
		sum += value/10 + value%10
	}
	return purchase{loadgen.NewPayment(number), 100 * int(1+random.Uint64()%20_000), string(append(card, byte('0'+(10-sum%10)%10)))}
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
		payment := newPurchase(number)
		body := `{"id":"` + payment.Key + `","system":"` + payment.System + `","merchant":"` + payment.Merchant +
			`","amount":` + strconv.Itoa(payment.amount) + `,"currency":"JPY","card":{"number":"` + payment.card + `","expiry":"3912"}}`
		if err := conns[client].send(http.MethodPost, "/v1/card/payments", body); err != nil {
			return err
		}
		return conns[client].send(http.MethodPost, "/v1/card/payments/"+payment.Key+"/confirm", "")
	})
}
