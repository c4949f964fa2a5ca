package plugin

// A Versioned is a Plugin that states its version. Any other has version 0.
//
// Raise it whenever the plugin stores a new field, or declares a new index, limit, listener or queue
// setting. While two versions run, the newer one's declarations stand, and Host.LowestVersion tells
// when every member has it. From then on an older one starts only with node.downgrade.
type Versioned interface {
	// Version returns a constant, 0 or more. It is called before Configure.
	Version() int
}
