package push

// Version rises with each change to what the plugin stores or declares.
func (*pushPlugin) Version() int { return 1 }
