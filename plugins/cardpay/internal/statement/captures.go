package statement

import "slices"

// refileCaptures serves the statements that show captures under their payment's reference: each on
// a line with its amount, or all of the day's on one line with their sum.
func refileCaptures(byReference map[string][]Line, items []Item, options Options) {
	lineless := map[string][]Item{}
	for _, inDay := range []bool{true, false} { // the day's captures have the first claim
		for _, item := range items {
			if item.Capture && item.Moved && item.InDay == inDay && byReference[item.Reference] == nil {
				lineless[item.ID] = append(lineless[item.ID], item)
			}
		}
	}
	for _, hold := range items {
		captures := lineless[hold.ID]
		if hold.Capture || hold.Refund || captures == nil {
			continue
		}
		groups := slices.Collect(slices.Chunk(captures, 1))
		groups = append(groups, slices.DeleteFunc(slices.Clone(captures), func(c Item) bool { return !c.InDay }), captures)
		for _, group := range groups {
			refile(byReference, hold, group, options)
		}
	}
}

// refile gives some captures a line of their hold's that charges their sum, unless one of them has a line.
func refile(byReference map[string][]Line, hold Item, captures []Item, options Options) {
	var sum int64
	for _, capture := range captures {
		if sum += capture.Amount; byReference[capture.Reference] != nil {
			return
		}
	}
	own := byReference[hold.Reference]
	i := slices.IndexFunc(own, func(l Line) bool {
		minor, err := l.amount.minorUnits(hold.Currency, options)
		return l.Status == Charged && !l.paysBack() && err == nil && minor == sum
	})
	if i < 0 || len(captures) == 0 {
		return
	}
	line := own[i]
	line.summed = true
	for _, capture := range captures {
		byReference[capture.Reference] = []Line{line}
	}
	byReference[hold.Reference] = slices.Delete(own, i, i+1)
}
