package resp

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/resp/script"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

const (
	errNoScript replyError = "NOSCRIPT No matching script. Please use EVAL."

	maxCompiledBytes = 32 << 20
	compileWeight    = 200 // bytes of syntax tree for one of source
	digestLength     = 40
)

// compiled is a node's copy of the scripts in use.
type compiled struct {
	mu       sync.Mutex
	byDigest map[string]compiledScript
	bytes    int
}

type compiledScript struct {
	program *script.Program
	checked time.Time // against the cluster
	local   bool      // the cluster did not take it, as from a token that only reads
}

// get reports a script as stale to one caller at a time, who is to check it.
func (c *compiled) get(digest string) (known compiledScript, stale bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known = c.byDigest[digest]
	if stale = time.Since(known.checked) > freshFor; stale && known.program != nil {
		known.checked = time.Now()
		c.byDigest[digest] = known
	}
	return known, stale
}

// set stores a script, or with nil drops it. Any others may go to make room.
func (c *compiled) set(digest string, program *script.Program, local bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	drop := func(digest string) {
		if known, ok := c.byDigest[digest]; ok {
			c.bytes -= known.program.Size
			delete(c.byDigest, digest)
		}
	}
	if drop(digest); program == nil {
		return
	}
	c.bytes += program.Size
	for other := range c.byDigest {
		if c.bytes <= maxCompiledBytes {
			break
		}
		drop(other)
	}
	c.byDigest[digest] = compiledScript{program, time.Now(), local}
}

func (c *compiled) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byDigest, c.bytes = map[string]compiledScript{}, 0
}

func (s *session) compile(source string) (*script.Program, error) {
	permit, weight := inflight.From(s.ctx), compileWeight*min(len(source), script.MaxSource)
	if err := permit.Take(s.ctx, weight); err != nil {
		return nil, err
	}
	defer permit.Add(-weight)
	program, err := script.Compile(source)
	if err != nil {
		return nil, errorf("ERR Error compiling script (new function): %.500s", strings.TrimSpace(err.Error()))
	}
	return program, nil
}

// learnScript is for EVAL, which runs whether or not the cluster takes the script.
func (s *session) learnScript(source string) (_ *script.Program, err error) {
	digest := script.Digest(source)
	known, stale := s.scripts.get(digest)
	if !stale {
		return known.program, nil
	}
	if known.program == nil {
		if known.program, err = s.compile(source); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(s.ctx, 2*freshFor)
	defer cancel()
	s.scripts.set(digest, known.program, s.storeScript(ctx, digest, source, false) != nil)
	return known.program, nil
}

// findScript goes on with its copy while the shard that stores the scripts cannot answer.
func (s *session) findScript(digest string) (*script.Program, error) {
	known, stale := s.scripts.get(digest)
	if !stale || known.local {
		return known.program, nil
	}
	ctx := s.ctx
	if known.program != nil {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, freshFor)
		defer cancel()
	}
	source, err := s.storedSource(ctx, digest)
	switch {
	case known.program != nil && !errors.Is(err, errNoScript):
		return known.program, nil
	case err != nil:
		return nil, err
	}
	program, err := s.compile(source)
	s.scripts.set(digest, program, false)
	return program, err
}

// storedSource trusts no entry, since a lock of that name could hold anything.
func (s *session) storedSource(ctx context.Context, digest string) (string, error) {
	if len(digest) != digestLength {
		return "", errNoScript
	}
	stored, err := s.Backend.Get(ctx, storedMap, scriptPrefix+digest)
	if err != nil {
		return "", err
	}
	if stored == nil || script.Digest(string(stored.Value)) != digest {
		s.scripts.set(digest, nil, false)
		return "", errNoScript
	}
	return string(stored.Value), nil
}

func (s *session) loadScript(source string) error {
	if err := s.caller.Pace(s.ctx); err != nil {
		return err
	}
	program, err := s.compile(source)
	if err != nil {
		return err
	}
	digest := script.Digest(source)
	err = s.storeScript(s.ctx, digest, source, true)
	if err != nil && !errors.Is(err, api.ErrForbidden) && !errors.Is(err, api.ErrStandby) {
		return err
	}
	s.scripts.set(digest, program, err != nil)
	s.out.text(digest)
	return nil
}

func (s *session) scriptsExist(digests []string) error {
	found, permit := make([]bool, len(digests)), inflight.From(s.ctx)
	for i, digest := range digests {
		digest = strings.ToLower(digest)
		if known, _ := s.scripts.get(digest); known.local {
			found[i] = true
			continue
		}
		held, err := permit.Spent(), s.caller.Pace(s.ctx)
		if err == nil {
			_, err = s.storedSource(s.ctx, digest)
		}
		if found[i] = err == nil; err != nil && !errors.Is(err, errNoScript) {
			return err
		}
		permit.Keep(held)
	}
	s.out.array(len(found))
	for _, exists := range found {
		s.out.flag(exists)
	}
	return nil
}

func (s *session) flushScripts() error {
	if err := s.caller.Allow(auth.Write, auth.Resource{}); err != nil {
		return s.forbidden("cluster", err)
	}
	scripts, err := s.storedScripts(s.ctx)
	if err == nil {
		err = s.dropScripts(s.ctx, scripts)
	}
	if err == nil {
		s.scripts.clear()
		s.out.status("OK")
	}
	return err
}
