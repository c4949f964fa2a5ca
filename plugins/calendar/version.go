package calendar

// Version rises with each change to what the plugin stores or declares.
func (*calendar) Version() int { return 1 }
