package qrpay

// Version rises with each change to what the plugin stores or declares.
func (*qrPlugin) Version() int { return 1 }
