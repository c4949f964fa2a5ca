package client

// Server returns the address that the next call goes to.
func (c *Client) Server() string { return c.backend.servers[c.backend.current.Load()].address }
