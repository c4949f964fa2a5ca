package sqlsink

// Version rises with each change to what the plugin stores or declares.
func (*sinkPlugin) Version() int { return 1 }
