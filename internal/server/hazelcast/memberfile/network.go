package memberfile

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	hazelcastPort = 5701
	clusterPort   = 7700
	maxMembers    = 1000
)

// network keeps the clients' port, and makes the members the cluster's initial members.
func (c *converter) network() {
	network := c.root.at("network")
	endpoint := network
	if advanced := c.root.at("advanced-network"); advanced.switchedOn() {
		advanced.at("enabled").take()
		network, endpoint = advanced, advanced.at("client-server-socket-endpoint-config")
	}
	given := cmp.Or(endpoint.at("port", "port"), endpoint.at("port")) // YAML can nest it
	port := cmp.Or(c.number(given, 0), hazelcastPort)
	if port < 0 || port > 65535 {
		c.err = cmp.Or(c.err, given.errorf("%d is not a port", port))
	}
	c.grid.Node.HazelcastAddr = "127.0.0.1:" + strconv.Itoa(port)

	if tcp := network.at("join", "tcp-ip"); tcp.switchedOn() {
		tcp.at("enabled").take()
		c.initialMembers(tcp, strconv.Itoa(port))
	}
}

func (c *converter) initialMembers(tcp *setting, port string) {
	var members, join []string
	onHost := map[string]int{}
	for _, s := range append(tcp.all("member", "members", "interface", "hostname", "address"), tcp.at("member-list").items("member")...) {
		list, _ := c.literal(s)
		for _, member := range strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(", ;\t\r\n", r) }) {
			host, memberPort, err := net.SplitHostPort(member)
			if err != nil {
				host, memberPort = strings.Trim(member, "[]"), port
			}
			hosts := expand(host)
			if len(hosts) == 0 || len(members)+len(hosts) > maxMembers {
				c.dropped(s, "%.80q is not a host or a range of up to 1,000; put the nodes in node.join", member)
				continue
			}
			for _, host := range hosts {
				if address := net.JoinHostPort(host, memberPort); !slices.Contains(members, address) {
					members = append(members, address)
					join = append(join, net.JoinHostPort(host, strconv.Itoa(clusterPort+onHost[host])))
					onHost[host]++
				}
			}
		}
	}
	list := cmp.Or(tcp.at("member-list"), tcp)
	note := Note{Line: list.line, Setting: list.path}
	if note.Carried = len(join) > 1; note.Carried {
		c.members, c.grid.Node.Join, c.grid.Node.Expect = len(join), join, len(join)
		note.Detail = fmt.Sprintf("these %d nodes bootstrap the cluster, on ports from %d. Each listens on loopback until it is given "+
			"--cluster-addr and --hazelcast-addr; paygrid init --from adds the certificates that they then need", len(join), clusterPort)
	} else {
		note.Detail = "with fewer than two members, the first node bootstraps a cluster of one; start the others with --join"
	}
	c.notes = append(c.notes, note)
}

var (
	hostRange = regexp.MustCompile(`^(\d+\.\d+\.\d+\.)(\d{1,3})-(\d{1,3})$`)
	hostName  = regexp.MustCompile(`^[\w.-]*[A-Za-z][\w.-]*$`)
)

// expand returns the hosts that a member stands for, as 10.0.0.1-3 does for three.
func expand(host string) (hosts []string) {
	if _, err := netip.ParseAddr(host); err == nil || hostName.MatchString(host) {
		return []string{host}
	}
	if parts := hostRange.FindStringSubmatch(host); parts != nil {
		first, _ := strconv.Atoi(parts[2])
		last, _ := strconv.Atoi(parts[3])
		for n := first; n <= min(last, 255); n++ {
			hosts = append(hosts, parts[1]+strconv.Itoa(n))
		}
	}
	return hosts
}
