//go:build integration

package cardpay

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/internal/sqltest"
)

// gate makes paygrid's writes wait, past a cancellation, while the test holds advisory lock 1.
const gate = `
CREATE ROLE gateway LOGIN;
GRANT ALL ON pending TO gateway;
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  WHILE current_user = 'gateway' LOOP
    BEGIN PERFORM pg_advisory_xact_lock_shared(1); EXIT; EXCEPTION WHEN query_canceled THEN NULL; END;
  END LOOP;
  RETURN NULL;
END $$;
CREATE TRIGGER gate AFTER INSERT OR UPDATE OR DELETE ON pending FOR EACH ROW EXECUTE FUNCTION gate()`

// A canary is paygrid beside a stand-in for the old system, which confirms by deleting a row and
// only notes the reversals that it would send. The table and statements are the runbook's.
type canary struct {
	*site
	db        sqltest.Database
	logs      tape
	reversals sync.Map // the old system's, by payment
}

func startCanary(t *testing.T) *canary {
	block := func(language string) string { return examples(t, "migration.md", language)[0] }
	c := &canary{site: &site{main: newBank(t)}, db: sqltest.Postgres(t)}
	c.exec(t, block("sql")+gate)
	settings := fmt.Sprintf("confirm_within: %s\nacquirers: [{name: main, address: %q, timeout: %s}]\n", confirmWithin, c.main.Address, mainTimeout) +
		strings.Replace(block("yaml"), "${OLD_DATABASE_URL}", strings.Replace(c.db.URL, "paygrid@", "gateway@", 1), 1)
	c.start(t, "", func(options *gridtest.Options) {
		options.Log, options.Config = &c.logs, "plugins:\n  cardpay:\n    "+strings.ReplaceAll(settings, "\n", "\n    ")
	})
	return c
}

func (c *canary) exec(t *testing.T, statement string, arguments ...any) (changed bool) {
	t.Helper()
	result, err := c.db.Exec(statement, arguments...)
	equal(t, statement, err, nil)
	count, _ := result.RowsAffected()
	return count > 0
}

func (c *canary) count(t *testing.T, from string, arguments ...any) (count int) {
	t.Helper()
	equal(t, from, c.db.QueryRow("SELECT count(*) FROM "+from, arguments...).Scan(&count), nil)
	return count
}

func (c *canary) oldAuthorize(o *order) *order {
	c.exec(o.t, "INSERT INTO pending VALUES ($1, 'old', 1, $2, 'OLD', 'approved', now() + '1h')", o.ID, o.Amount)
	return o
}

func (c *canary) oldConfirm(o *order) bool {
	return c.exec(o.t, "DELETE FROM pending WHERE id = $1 AND state = 'approved'", o.ID)
}

func (c *canary) oldReverse(o *order) {
	if c.exec(o.t, "UPDATE pending SET state = 'reversing' WHERE id = $1 AND state IN ('sent', 'approved')", o.ID) {
		c.reversals.Store(o.ID, true)
		c.exec(o.t, "UPDATE pending SET state = 'reversed' WHERE id = $1", o.ID)
	}
}

// lapse lets all deadlines pass, has the old system sweep these orders, and waits for the grid.
func (c *canary) lapse(t *testing.T, swept ...*order) {
	c.Advance(confirmWithin)
	for _, o := range swept {
		c.oldReverse(o)
	}
	c.drain(t)
}

// reversedBy returns "old", "grid", "oldgrid" or "".
func (c *canary) reversedBy(o *order) (sides string) {
	if _, sent := c.reversals.Load(o.ID); sent {
		sides = "old"
	}
	if len(o.sent("042")) > 0 {
		sides += "grid"
	}
	return sides
}

func (c *canary) ends(o *order, status, reversedBy string) {
	o.t.Helper()
	o.becomes(status)
	equal(o.t, o.ID+" was reversed by", c.reversedBy(o), reversedBy)
}

// crash kills a node inside the write that step leads to, and then lets the write commit or not.
func (c *canary) crash(t *testing.T, victim *gridtest.Node, commits bool, step func()) {
	lock, err := c.db.Begin()
	equal(t, "error", err, nil)
	_, err = lock.Exec("SELECT pg_advisory_xact_lock(1)")
	equal(t, "error", err, nil)
	var stepping sync.WaitGroup
	stepping.Go(step)
	const waiting = "pg_stat_activity WHERE wait_event = 'advisory'"
	gridtest.Eventually(t, "the write", func() bool { return c.count(t, waiting) > 0 })
	var pid int
	equal(t, "error", c.db.QueryRow("SELECT pid FROM "+waiting).Scan(&pid), nil)
	victim.Kill()
	stepping.Wait()
	if !commits {
		c.exec(t, "SELECT pg_terminate_backend($1, 60000)", pid)
	}
	equal(t, "error", lock.Rollback(), nil)
	gridtest.Eventually(t, "the write's end", func() bool { return c.count(t, "pg_stat_activity WHERE pid = $1", pid) == 0 })
	victim.Restart()
	c.Settle()
}

func TestIntegrationTheMoveFromAnOldSystem(t *testing.T) {
	t.Parallel()
	c := startCanary(t)
	c.run(t, "migration phase", true, "both")
	c.run(t, "migration phase sideways", false)

	t.Run("the row comes before the 0100, and leaves with a decline", func(t *testing.T) {
		o := c.order(t, visa)
		answer, held := o.hold(c.Node(0))
		equal(t, "rows", c.count(t, "pending WHERE id = $1 AND reference = $2", o.ID, held.Fields[37]), 1)
		equal(t, "confirmed before its approval", c.oldConfirm(o), false)
		o.confirm().is(t, 409, "payment_authorizing")
		held.Answer("05")
		answer().is(t, 402, declined)
		equal(t, "rows", c.count(t, "pending WHERE id = $1", o.ID), 0)
	})

	for _, phase := range []string{phaseBoth, phaseDraining} {
		t.Run("all four pairings in phase "+phase, func(t *testing.T) {
			c.run(t, "migration phase "+phase, true, phase)
			warnings, counted := c.warnings(), c.oldSystemConfirms(t)
			gridGrid, gridOld := c.order(t, visa).confirmed(), c.order(t, visa).authorized()
			oldGrid, oldOld := c.oldAuthorize(c.order(t, visa)), c.oldAuthorize(c.order(t, visa))
			equal(t, "confirmed", c.oldConfirm(gridOld) && c.oldConfirm(oldOld), true)
			oldGrid.authorize().is(t, 409, "old_system_payment")
			oldGrid.confirm().is(t, 200, confirmed)
			oldGrid.confirm().is(t, 200, confirmed)
			oldGrid.refund("r", 1).is(t, 409, "old_system_payment")
			equal(t, "counted", c.oldSystemConfirms(t)-counted, 1)
			equal(t, "warnings", c.warnings(), warnings)

			gridLeft, oldLeft := c.order(t, visa).authorized(), c.oldAuthorize(c.order(t, visa))
			c.run(t, "migration differences", true, "open only in the table 1", "about to follow their rows 1", "differences 0")
			c.Advance(confirmWithin)
			if phase == phaseDraining {
				gridLeft.becomes(reversed)
			}
			c.lapse(t, gridGrid, gridOld, oldGrid, oldOld, gridLeft, oldLeft)
			for _, o := range []*order{gridGrid, gridOld, oldGrid} {
				c.ends(o, confirmed, "")
			}
			c.ends(gridLeft, reversed, map[string]string{phaseBoth: "old", phaseDraining: "grid"}[phase])
			equal(t, "reversed by", c.reversedBy(oldOld)+"/"+c.reversedBy(oldLeft), "/old")
			gridLeft.confirm().is(t, 409, "payment_reversed")
			oldLeft.confirm().is(t, 409, "old_system_payment")
			oldGrid.hasSent("0", 0)
		})
	}

	t.Run("both sides race for each row while draining", func(t *testing.T) {
		orders := make([]*order, 40)
		for i := range orders {
			orders[i] = c.order(t, visa).authorized()
		}
		c.Advance(confirmWithin)
		replies := together(len(orders), func(i int) (r reply) {
			time.Sleep(time.Duration(i/4) * time.Millisecond) // spreads the race
			switch o := orders[i]; {
			case i%4 == 0:
				return o.confirm()
			case i%4 == 1 && c.oldConfirm(o):
				r.code = 200
			case i%4 == 2:
				c.oldReverse(o)
			}
			return r
		})
		c.lapse(t)
		for i, o := range orders {
			if _, old := c.reversals.Load(o.ID); old {
				c.ends(o, reversed, "old")
			} else if replies[i].code == 200 {
				c.ends(o, confirmed, "")
			} else {
				c.ends(o, reversed, "grid")
			}
		}
	})

	t.Run("while the database is down, paygrid waits", func(t *testing.T) {
		kept, left, next := c.order(t, visa).authorized(), c.order(t, visa).authorized(), c.order(t, visa)
		c.exec(t, "ALTER ROLE gateway NOLOGIN")
		c.exec(t, "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'gateway'")
		c.call("POST", next.url(""), next.request).is(t, 503, "nothing was sent")
		kept.confirm().is(t, 504, "outcome_unknown")
		equal(t, "confirmed", c.oldConfirm(kept), true)
		c.Advance(confirmWithin)
		gridtest.Eventually(t, "a failed claim", func() bool { return strings.Contains(c.logs.String(), "the claim statement") })
		left.get().is(t, 200, authorized)
		left.hasSent("042", 0)
		c.exec(t, "ALTER ROLE gateway LOGIN")
		c.ends(left, reversed, "grid")
		c.lapse(t)
		c.ends(kept, confirmed, "")
		next.hasSent("0", 0)
	})

	t.Run("grid-only is rolled back with payments of each phase open", func(t *testing.T) {
		withRow := c.order(t, visa).authorized()
		c.run(t, "migration phase grid-only", true)
		without, stranger := c.order(t, visa).authorized(), c.oldAuthorize(c.order(t, visa))
		equal(t, "rows", c.count(t, "pending WHERE id = $1", without.ID), 0)
		stranger.confirm().is(t, 404, "not_found")
		c.run(t, "migration phase both", true)
		stranger.confirm().is(t, 200, confirmed)
		c.lapse(t, withRow, without)
		c.ends(withRow, reversed, "old")
		c.ends(without, reversed, "grid")
	})

	t.Run("a cancel claims the row, unless the old system has confirmed", func(t *testing.T) {
		cancelled, kept := c.order(t, visa).authorized(), c.order(t, visa).authorized()
		cancelled.cancel().is(t, 202, reversing)
		equal(t, "confirmed", fmt.Sprint(c.oldConfirm(cancelled), c.oldConfirm(kept)), "false true")
		kept.refund("r", 1).is(t, 202, confirmed)
		kept.cancel().is(t, 409, "payment_confirmed")
		c.lapse(t, cancelled, kept)
		c.ends(cancelled, reversed, "grid")
		c.ends(kept, confirmed, "")
	})

	t.Run("an approval after the old system's reversal is flagged", func(t *testing.T) {
		o := c.order(t, visa)
		answer, held := o.hold(c.Node(0))
		c.oldReverse(o)
		held.Answer("00")
		answer().is(t, 504, reversing)
		c.ends(o, reversed, "old")
		equal(t, "attention", o.get().Attention, lateApproval)
	})

	t.Run("an approval that a cancel has overtaken is reversed again, though the database is down", func(t *testing.T) {
		overtaken, alone := c.order(t, visa), c.order(t, visa)
		first, heldFirst := overtaken.hold(c.Node(0))
		second, heldSecond := alone.hold(c.Node(0))
		overtaken.cancel().is(t, 202, reversing)
		overtaken.becomes(reversed)
		c.exec(t, "ALTER ROLE gateway NOLOGIN")
		c.exec(t, "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'gateway'")
		heldFirst.Answer("00")
		heldSecond.Answer("00")
		equal(t, "codes", fmt.Sprint(first().code, second().code), "504 504")
		c.exec(t, "ALTER ROLE gateway LOGIN")
		overtaken.await("042", 2)
		c.ends(overtaken, reversed, "grid")
		alone.get().is(t, 200, authorizing) // its row may have the approval
		c.lapse(t, alone)
		c.ends(alone, reversed, "old")
	})

	t.Run("a row that was changed behind paygrid's back is a difference", func(t *testing.T) {
		c.run(t, "migration differences", true, "open in the grid 0", "differences 0")
		o := c.oldAuthorize(c.order(t, visa).confirmed())
		c.run(t, "migration differences", false, o.ID+" confirmed pending")
	})
}

func (c *canary) warnings() int {
	return len(regexp.MustCompile(`level=(WARN|ERROR).*plugin=cardpay`).FindAllString(c.logs.String(), -1))
}

func (c *canary) oldSystemConfirms(t *testing.T) (sum int) {
	for _, node := range c.Nodes() {
		text := c.call("GET", node.URL()+"/metrics", nil).is(t, 200, "").body
		count, _ := strconv.Atoi(regexp.MustCompile(`\npaygrid_cardpay_old_system_confirms_total\S* (\d+)`).FindStringSubmatch(text)[1])
		sum += count
	}
	return sum
}

func TestIntegrationACrashBetweenTheRowAndTheGrid(t *testing.T) {
	t.Parallel()
	for _, phase := range []string{phaseBoth, phaseDraining} {
		t.Run(phase, func(t *testing.T) {
			t.Parallel()
			c := startCanary(t)
			c.run(t, "migration phase "+phase, true)
			for _, commits := range []bool{true, false} {
				t.Run(fmt.Sprint("the write commits: ", commits), func(t *testing.T) { crashes(t, c, phase, commits) })
			}
		})
	}
}

func crashes(t *testing.T, c *canary, phase string, commits bool) {
	victim := c.Node(0)
	post := func(path string, body any) func() {
		url := victim.URL() + paymentsPath + path
		return func() { c.call("POST", url, body) }
	}
	inserting := c.order(t, visa)
	c.crash(t, victim, commits, post("", inserting.request))

	approving := c.order(t, visa)
	answer, held := approving.hold(victim)
	c.crash(t, victim, commits, func() { held.Answer("00") })
	equal(t, "told of the approval", answer().code == 201, false)

	confirming := c.order(t, visa).authorized()
	c.crash(t, victim, commits, post("/"+confirming.ID+"/confirm", nil))

	side, swept := "grid", []*order{}
	if phase == phaseBoth {
		side, swept = "old", []*order{inserting, approving, confirming}
	}
	c.lapse(t, swept...)
	inserting.hasSent("010", 0)
	c.ends(approving, reversed, side)
	if commits {
		c.ends(inserting, reversed, side)
		c.ends(confirming, confirmed, "")
	} else {
		c.ends(inserting, declined, "")
		c.ends(confirming, reversed, side)
		c.run(t, "migration differences", false, inserting.ID+" declined absent", "differences 1")
	}

	if phase == phaseDraining {
		claiming := c.order(t, visa).authorized()
		c.crash(t, c.Leader("cardpay.payments", claiming.ID), commits, func() { c.Advance(confirmWithin) })
		c.ends(claiming, reversed, "grid")
		c.lapse(t, claiming)
		c.ends(claiming, reversed, "grid")
	}
}

func TestIntegrationARowThatDoesNotDecideIsMarked(t *testing.T) {
	t.Parallel()
	c := startCanary(t)
	marked := func(o *order, attention string) payment {
		return o.until("marked "+attention, func(p payment) bool { return p.Attention == attention })
	}
	setState := func(o *order, state string) { c.exec(t, "UPDATE pending SET state = $2 WHERE id = $1", o.ID, state) }

	forgotten, garbled, vanishing := c.order(t, visa).authorized(), c.order(t, visa).authorized(), c.order(t, visa).authorized()
	setState(garbled, "on hold")
	setState(vanishing, "reversing")
	vanishing.get().is(t, 200, reversing)
	c.exec(t, "DELETE FROM pending WHERE id = $1", vanishing.ID)
	c.Advance(confirmWithin + time.Hour)

	equal(t, "a row that vanished while it was being reversed", marked(vanishing, rowAbsent).Status, reversed)
	marked(forgotten, rowStuck)
	marked(garbled, rowStuck)
	equal(t, "reversed by", c.reversedBy(forgotten)+c.reversedBy(garbled), "")
	setState(garbled, "approved")
	c.run(t, "migration differences", false, forgotten.ID+" authorized pending")

	c.oldReverse(forgotten)
	c.ends(forgotten, reversed, "old")
	c.run(t, "migration phase DRAINING", true, "draining")
	c.ends(garbled, reversed, "grid")
	equal(t, "marks", forgotten.get().Attention+garbled.get().Attention, "")

	t.Run("a value that the table refuses is not to be repeated", func(t *testing.T) {
		c.exec(t, "ALTER TABLE pending ADD CHECK (amount < 1000000)")
		o := c.order(t, visa)
		o.Amount = 1_000_000
		o.authorize().is(t, 422, "old_table_refused")
		o.hasSent("0", 0)
		o.do("POST", "/a%00b/confirm", nil).is(t, 404, "not_found")
	})
}
