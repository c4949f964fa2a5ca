package placement

import "slices"

// A Stance says what a node may be given.
type Stance uint8

const (
	// Open nodes share the load evenly.
	Open Stance = iota
	// Frozen nodes keep what they have and get nothing more.
	Frozen
	// Shedding nodes keep only what no open node can take.
	Shedding
	// Reserve nodes shed too, but take a replica that a shard would otherwise be short of.
	Reserve
)

// A Node is somewhere to put replicas.
type Node struct {
	ID, Name string
	Zone     string // "" shares a zone with no other node
	Stance   Stance
	// Favored nodes should lead. Each shard gets a replica on one, if one can take it.
	Favored bool
}

// Replicas returns the IDs of each shard's nodes, moving little from current. What current has on
// a node that is not listed is given up.
//
// A shard is spread over zones as widely as it can be. As far as that allows, open nodes end
// within one replica of each other. Given its own answer, Replicas changes nothing.
func Replicas(current [][]string, nodes []Node, replicas int) [][]string {
	return solve(current, nodes, replicas, func(int, string) bool { return true })
}

// Leaders picks one of each shard's replicas, a favored one if it can, as evenly as they allow and moving
// little from current. A shard with no node that may lead gets "".
func Leaders(current []string, replicas [][]string, nodes []Node) []string {
	held := make([][]string, len(current))
	for shard := range held {
		held[shard] = current[shard : shard+1]
	}
	leaders := make([]string, len(current))
	allowed := func(shard int, id string) bool { return slices.Contains(replicas[shard], id) }
	for shard, picked := range solve(held, nodes, 1, allowed) {
		if len(picked) > 0 {
			leaders[shard] = picked[0]
		}
	}
	return leaders
}

// A board is a placement in the making. Nodes are known by their index.
type board struct {
	nodes   []Node
	allowed func(shard int, id string) bool
	ring    [][]int // by shard
	before  [][]int
	holders [][]int
	load    []int // by node
}

func solve(current [][]string, nodes []Node, copies int, allowed func(int, string) bool) [][]string {
	b := &board{
		nodes: nodes, allowed: allowed, ring: preferences(len(current), nodes),
		before: make([][]int, len(current)), holders: make([][]int, len(current)), load: make([]int, len(nodes)),
	}
	for shard, ids := range current {
		for node := range nodes {
			if slices.Contains(ids, nodes[node].ID) && allowed(shard, nodes[node].ID) {
				b.before[shard] = append(b.before[shard], node)
			}
		}
		if len(b.before[shard]) <= copies { // otherwise fill chooses among them
			b.keep(shard, copies, func(s Stance) bool { return s == Open || s == Frozen })
		}
	}
	share := len(current) * copies / max(len(nodes), 1)
	for shard := range current {
		for len(b.holders[shard]) < copies && b.fill(shard, share) {
		}
		for b.spread(shard) {
		}
	}
	for b.level() {
	}
	result := make([][]string, len(current))
	for shard := range result {
		b.keep(shard, copies, func(s Stance) bool { return s == Reserve })
		b.keep(shard, copies, func(s Stance) bool { return s == Frozen })
		b.keep(shard, copies, func(s Stance) bool { return s == Shedding })
		b.callUp(shard, copies)
		for _, node := range b.holders[shard] {
			result[shard] = append(result[shard], nodes[node].ID)
		}
		slices.Sort(result[shard])
	}
	return result
}

func (b *board) keep(shard, copies int, wanted func(Stance) bool) {
	for _, node := range b.before[shard] {
		if len(b.holders[shard]) < copies && wanted(b.nodes[node].Stance) && b.lacks(shard, node) {
			b.add(shard, node)
		}
	}
}

func (b *board) callUp(shard, copies int) {
	for _, node := range b.ring[shard] {
		if len(b.holders[shard]) < copies && b.nodes[node].Stance == Reserve && b.lacks(shard, node) {
			b.add(shard, node)
		}
	}
}

func (b *board) add(shard, node int) {
	b.holders[shard] = append(b.holders[shard], node)
	b.load[node]++
}

func (b *board) move(shard, from, to int) {
	b.holders[shard][slices.Index(b.holders[shard], from)] = to
	b.load[from]--
	b.load[to]++
}

func (b *board) canTake(shard, node int) bool {
	return b.nodes[node].Stance == Open && b.lacks(shard, node)
}

func (b *board) lacks(shard, node int) bool {
	return !slices.Contains(b.holders[shard], node) && b.allowed(shard, b.nodes[node].ID)
}

// crowd counts the shard's holders in a node's zone, leaving out one of them. It is -1 for a node
// that would be the shard's only favored one, which so comes before any empty zone.
func (b *board) crowd(shard, node, without int) int {
	if b.nodes[node].Favored && !slices.ContainsFunc(b.holders[shard], func(h int) bool { return h != without && b.nodes[h].Favored }) {
		return -1
	}
	count := 0
	for _, holder := range b.holders[shard] {
		if zone := b.nodes[node].Zone; holder != without && zone != "" && b.nodes[holder].Zone == zone {
			count++
		}
	}
	return count
}

// copying is 1 if the node would have to be sent the shard's data.
func (b *board) copying(shard, node int) int {
	if slices.Contains(b.before[shard], node) {
		return 0
	}
	return 1
}

// fill gives the shard the first node on the ring that is in an emptiest zone, has its data if any
// does, and is under its share.
func (b *board) fill(shard, share int) bool {
	best, bestCost := -1, []int(nil)
	for _, node := range b.ring[shard] {
		cost := []int{b.crowd(shard, node, -1), b.copying(shard, node), max(b.load[node]+1, share)}
		if b.canTake(shard, node) && (best < 0 || slices.Compare(cost, bestCost) < 0) {
			best, bestCost = node, cost
		}
	}
	if best >= 0 {
		b.add(shard, best)
	}
	return best >= 0
}

// spread moves one of the shard's replicas to an emptier zone, if there is one.
func (b *board) spread(shard int) bool {
	from, to := -1, -1
	for _, holder := range b.holders[shard] {
		for _, node := range b.ring[shard] {
			if b.nodes[holder].Stance == Open && b.canTake(shard, node) &&
				b.crowd(shard, node, holder) < b.crowd(shard, holder, holder) &&
				(from < 0 || b.load[holder]-b.load[node] > b.load[from]-b.load[to]) {
				from, to = holder, node
			}
		}
	}
	if from >= 0 {
		b.move(shard, from, to)
	}
	return from >= 0
}
