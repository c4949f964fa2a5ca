package client

// Server returns the address that the next call goes to.
func (c *Client) Server() string { return c.backend.servers[c.backend.current.Load()].address }

// Leader returns the address that a call for a key goes to first, or "" if none is known to lead it.
func (c *Client) Leader(mapName, key string) string {
	if s := c.backend.leader(mapName, key); s != nil {
		return s.address
	}
	return ""
}
