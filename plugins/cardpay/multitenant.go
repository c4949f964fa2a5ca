package cardpay

// SharedQueues makes the plugin a plugin.Multitenant. It names none, since the plugin owns every queue that it fills.
func (*cardPlugin) SharedQueues() []string { return nil }
