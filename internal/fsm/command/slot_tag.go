package command

import (
	"strconv"
	"sync"
)

// TagOf returns a short part in {braces} that puts a key on a slot.
func TagOf(slot int) string { return "{" + slotTags()[slot] + "}" }

var slotTags = sync.OnceValue(func() *[Slots]string {
	var tags [Slots]string
	for n, missing := int64(0), Slots; missing > 0; n++ {
		tag := strconv.FormatInt(n, 36)
		if slot := Slot(tag); tags[slot] == "" {
			tags[slot] = tag
			missing--
		}
	}
	return &tags
})
