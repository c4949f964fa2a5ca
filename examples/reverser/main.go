// Command reverser is a paygrid binary with a plugin of its own. It has every command of paygrid.
package main

import "github.com/paygrid/paygrid/cmd"

func main() { cmd.Main(&Reverser{}) }
