package localcluster

import (
	"net"
	"net/netip"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestAnAddressIsGivenOnceAndFromABlockThatNobodyElseCanClaim(t *testing.T) {
	given := map[string]bool{}
	for range blockSize {
		for _, address := range must.Get(FreeAddresses(3)) {
			if given[address] {
				t.Fatalf("%s was given twice", address)
			}
			given[address] = true
			port := int(netip.MustParseAddrPort(address).Port())
			if claim, err := net.Listen("tcp", loopback(port-(port-firstPort)%blockSize)); err == nil {
				t.Fatalf("the block of %s was there for the taking: %v", address, claim.Close())
			}
		}
	}
}
