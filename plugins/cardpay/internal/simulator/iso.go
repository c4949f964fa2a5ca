package simulator

import (
	"bufio"
	"context"
	"net"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
)

// maxInFlight bounds the requests of one link that wait for their answers.
const maxInFlight = 4096

// ServeISO answers links until ctx ends or the listener fails, and closes it.
func (a *Acquirer) ServeISO(ctx context.Context, listener net.Listener, codec *iso.Codec) error {
	var links sync.WaitGroup
	defer links.Wait()
	serving, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(serving, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
		links.Go(func() { a.ServeLink(serving, conn, codec) })
	}
}

// ServeLink answers one link until it breaks or ctx ends, and closes it.
func (a *Acquirer) ServeLink(ctx context.Context, conn net.Conn, codec *iso.Codec) {
	var requests errgroup.Group
	requests.SetLimit(maxInFlight)
	defer func() { _ = requests.Wait() }() // a failed write also fails the read below
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	reader := bufio.NewReader(conn)
	for {
		body, err := codec.ReadFrame(reader)
		if err != nil {
			return
		}
		request, err := codec.Decode(body)
		if err != nil {
			return
		}
		requests.Go(func() error {
			answer, lost := a.answerISO(ctx, request)
			frame, err := codec.Encode(answer)
			if err == nil && !lost {
				_, err = conn.Write(frame)
			}
			return err
		})
	}
}

func (a *Acquirer) answerISO(ctx context.Context, request iso.Message) (answer iso.Message, lost bool) {
	fields := request.Fields
	amount, _ := strconv.ParseInt(fields[iso.Amount], 10, 64) // zero in a network message
	original := ""
	if data := fields[iso.OriginalData]; len(data) >= 20 {
		original = fields[iso.Terminal] + data[4:20]
	}
	v := verdict{code: "12"}
	switch request.Type[:3] {
	case "080":
		v = verdict{code: "00"}
	case "010":
		key := fields[iso.Terminal] + fields[iso.Trace] + fields[iso.TransmissionTime]
		entry := Entry{Reference: fields[iso.Reference], Merchant: fields[iso.Merchant], Amount: amount, Hold: fields[iso.Condition] == iso.HoldCondition}
		v = a.decide(ctx, func() verdict { return a.authorize(key, fields[iso.CardNumber], entry) })
	case "040", "042":
		v = a.decide(ctx, func() verdict {
			if stays := iso.Stays(request); stays != 0 {
				return a.release(original, amount, stays)
			}
			return a.reverse(original, amount)
		})
	case "020", "022":
		move := a.capture
		if strings.HasPrefix(fields[iso.ProcessingCode], "2") { // a credit
			move = a.refund
		}
		v = a.decide(ctx, func() verdict { return move(original, fields[iso.Reference], amount) })
	}
	answer = iso.Message{
		Type:   request.Type[:2] + string(request.Type[2]|1) + "0",
		Fields: map[int]string{iso.ResponseCode: v.code, iso.ApprovalCode: v.approvalCode},
	}
	for _, number := range []int{iso.TransmissionTime, iso.Trace, iso.Reference, iso.Terminal, iso.NetworkCode} {
		answer.Fields[number] = fields[number]
	}
	if v.approvedAmount > 0 {
		answer.Fields[iso.Amount] = strconv.FormatInt(v.approvedAmount, 10)
	}
	return answer, v.lost
}
