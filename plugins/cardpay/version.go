package cardpay

// Version rises with each change to what the plugin stores or declares.
func (*cardPlugin) Version() int { return 1 }
