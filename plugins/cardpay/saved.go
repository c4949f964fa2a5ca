package cardpay

import (
	"context"
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const (
	tokensPath  = "/v1/card/tokens" //nolint:gosec // a path
	tokenPrefix = "card_"
)

var errNoToken = problem.NotFound("card_token: the merchant has no saved card with this token")

// A savedCard is what callers see of one.
type savedCard struct {
	Token     string    `json:"card_token"`
	System    string    `json:"system"`
	Merchant  string    `json:"merchant"`
	Card      string    `json:"card"` // masked
	Payment   string    `json:"payment"`
	CreatedAt time.Time `json:"created_at"`
}

// A sealedCard is a savedCard as it is stored, under its token.
type sealedCard struct {
	savedCard
	KeyID  string `json:"key_id"`
	Sealed []byte `json:"sealed_card"`
}

// newToken returns a random token on a payment's slot. So the card is saved in the commit of the
// approval, and no crash leaves one that nobody can ask to forget.
func newToken(paymentID string) string {
	random := tokenPrefix + rand.Text() + "_"
	for try := int64(0); ; try++ {
		if token := random + strconv.FormatInt(try, 36); grid.SameSlot(token, paymentID) {
			return token
		}
	}
}

// saveCard adds the step that saves a payment's card under the token that it has just got.
func (s *service) saveCard(txn *grid.Txn, r *record, token string) error {
	key, err := s.keys.Key(r.KeyID)
	if err != nil {
		return err
	}
	card, err := key.Open(r.ID, r.SealedCard)
	if err != nil {
		return err
	}
	sealed, err := key.Seal(token, card)
	s.cards.In(txn).Put(token, sealedCard{savedCard{token, r.System, r.Merchant, r.Card, r.ID, s.now()}, key.ID, sealed})
	return err
}

func (s *service) findCard(ctx context.Context, token string) (sealedCard, error) {
	if !strings.HasPrefix(token, tokenPrefix) || len(token) > maxIdentifier {
		return sealedCard{}, errNoToken
	}
	saved, found, err := s.cards.Get(ctx, token)
	if err == nil && (!found || !plugin.CallerOf(ctx).Owns(saved.System, saved.Merchant)) {
		return sealedCard{}, errNoToken
	}
	return saved, err
}

func (s *service) openCard(saved *sealedCard) (acquirer.Card, error) {
	key, err := s.keys.Key(saved.KeyID)
	if err != nil {
		return acquirer.Card{}, problem.Unavailable("%v", err)
	}
	return key.Open(saved.Token, saved.Sealed)
}

// fillInCard gives a request the card of its token, if it has one.
func (s *service) fillInCard(ctx context.Context, q *request) error {
	if q.CardToken == "" {
		return nil
	}
	saved, err := s.findCard(ctx, q.CardToken)
	if err != nil {
		return err
	} else if saved.Merchant != q.Merchant {
		return errNoToken
	}
	card, err := s.openCard(&saved)
	q.Card.Number, q.Card.Expiry = card.Number, card.Expiry
	return err
}

func (s *service) showCard(r *http.Request) (savedCard, error) {
	saved, err := s.findCard(r.Context(), r.PathValue("token"))
	return saved.savedCard, err
}

func (s *service) forgetCard(r *http.Request) (int, any, error) {
	saved, err := s.findCard(r.Context(), r.PathValue("token"))
	if err == nil {
		_, err = s.cards.Remove(r.Context(), saved.Token)
	}
	return http.StatusNoContent, nil, err
}
