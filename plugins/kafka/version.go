package kafka

// Version rises with each change to what the plugin stores or declares.
func (*kafkaPlugin) Version() int { return 1 }
