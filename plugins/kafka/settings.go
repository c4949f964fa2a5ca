package kafka

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/paygrid/paygrid/config"
)

var validTopic = regexp.MustCompile(`^[\w.-]{1,249}$`)

type settings struct {
	// Addresses to start from.
	Brokers []string `yaml:"brokers" config:"required"`
	// Turns TLS on. `{}` trusts the system's authorities. A reload reads the files again.
	TLS *tlsSettings `yaml:"tls"`
	// How the node signs in.
	SASL *saslSettings `yaml:"sasl"`
	// How long a crashed node's partitions wait. From `6s` to `30m`, the range that brokers take by default. Default: `45s`.
	SessionTimeout time.Duration `yaml:"session_timeout"`
	// Which topic goes to which queue.
	Feeds []feedSettings `yaml:"feeds" config:"required"`
}

type tlsSettings struct {
	// A PEM file with the authorities to trust. Default: The system's.
	CA string `yaml:"ca"`
	// A PEM file with the client's certificate.
	Cert string `yaml:"cert"`
	// A PEM file with its private key.
	Key string `yaml:"key"`
}

type saslSettings struct {
	// `plain`, `scram-sha-256` or `scram-sha-512`.
	Mechanism string `yaml:"mechanism" config:"required"`
	// The user's name.
	User string `yaml:"user" config:"required"`
	// Its password, such as `${KAFKA_PASSWORD}`.
	Password string `yaml:"password" config:"required"`
}

type feedSettings struct {
	// The topic to read.
	Topic string `yaml:"topic" config:"required"`
	// The queue to fill. It must not be a plugin's own.
	Queue string `yaml:"queue" config:"required"`
	// The consumer group. Give two clusters two groups. Default: `paygrid.<queue>`.
	Group string `yaml:"group"`
	// Where to start in a partition until the group first commits in it: `earliest`, or `latest`, the end as the node first
	// sees it. Default: `earliest`.
	Start string `yaml:"start"`
	// Of the tasks. Default: `normal`.
	Priority string `yaml:"priority"`
	// Makes the task's value the whole record. Without it, headers and timestamp are left out. See docs/kafka.md#settings.
	Envelope bool `yaml:"envelope"`
}

func (f *feedSettings) group() string { return cmp.Or(f.Group, "paygrid."+f.Queue) }

// name is what no two feeds share.
func (f *feedSettings) name() string { return f.Topic + "/" + f.group() }

func (f *feedSettings) latest() bool { return strings.EqualFold(f.Start, "latest") }

func (s *settings) Validate() error {
	switch {
	case len(s.seeds()) == 0:
		return config.Invalid("brokers", "expected addresses such as [127.0.0.1:9092]")
	case len(s.Feeds) == 0:
		return config.Invalid("feeds", "expected topics with their queues, such as [{topic: orders, queue: orders}]")
	case s.SessionTimeout != 0 && (s.SessionTimeout < 6*time.Second || s.SessionTimeout > 30*time.Minute):
		return config.Invalid("session_timeout", "must lie between 6s and 30m, which is what brokers take by default")
	case s.SASL != nil && s.SASL.mechanism() == nil:
		return config.Invalid("sasl.mechanism", "expected plain, scram-sha-256 or scram-sha-512")
	case s.TLS != nil && (s.TLS.Cert == "") != (s.TLS.Key == ""):
		return config.Invalid("tls", "needs both cert and key, or neither")
	}
	for _, broker := range s.seeds() {
		_, port, _ := net.SplitHostPort(broker)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.Contains(broker, "/") {
			return config.Invalid("brokers", "expected a host and a port, such as 127.0.0.1:9092, not %q", broker)
		}
	}
	for i, f := range s.Feeds {
		at := fmt.Sprintf("feeds.%d.", i)
		twin := func(other feedSettings) bool { return other.name() == f.name() }
		switch err := config.CheckName(f.Queue); {
		case err != nil:
			return config.Invalid(at+"queue", "%v", err)
		case f.Queue == refusedQueue:
			return config.Invalid(at+"queue", "is this plugin's own, for the records that cannot be tasks")
		case !validTopic.MatchString(f.Topic) || f.Topic == "." || f.Topic == "..":
			return config.Invalid(at+"topic", "expected up to 249 letters, digits and . _ -")
		case !slices.Contains([]string{"", "earliest", "latest"}, strings.ToLower(f.Start)):
			return config.Invalid(at+"start", "expected earliest or latest")
		case !slices.Contains([]string{"", "high", "normal", "low"}, strings.ToLower(f.Priority)):
			return config.Invalid(at+"priority", "expected high, normal or low")
		case slices.ContainsFunc(s.Feeds[:i], twin):
			return config.Invalid(at+"group", "another feed reads this topic in group %s, and each would get only a part of it", f.group())
		}
	}
	return nil
}

// seeds also takes the commas of Kafka's own bootstrap.servers.
func (s *settings) seeds() []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(s.Brokers, " "), ",", " "))
}

// A connection is what all feeds share.
type connection struct {
	options []kgo.Opt
	digest  [sha256.Size]byte // of the settings and files that they were made from
}

func (s *settings) connection() (connection, error) {
	session := cmp.Or(s.SessionTimeout, 45*time.Second)
	options := []kgo.Opt{
		kgo.SeedBrokers(s.seeds()...), kgo.ClientID("paygrid"),
		kgo.SessionTimeout(session), kgo.HeartbeatInterval(min(session/6, 3*time.Second)),
	}
	sources := fmt.Appendf(nil, "%q %v", s.seeds(), session)
	if s.SASL != nil {
		options, sources = append(options, kgo.SASL(s.SASL.mechanism())), fmt.Appendf(sources, "%q", *s.SASL)
	}
	if s.TLS != nil {
		secure, certificates, err := s.TLS.load()
		if err != nil {
			return connection{}, fmt.Errorf("tls: %w", err)
		}
		options, sources = append(options, kgo.DialTLSConfig(secure)), fmt.Appendf(sources, "%x", certificates)
	}
	return connection{options, sha256.Sum256(sources)}, nil
}

func (s *saslSettings) mechanism() sasl.Mechanism {
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism()
	case "scram-sha-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism()
	}
	return nil
}

// load also returns the certificates as bytes, to tell when a file has changed.
func (s *tlsSettings) load() (secure *tls.Config, certificates [][]byte, err error) {
	secure, certificates = &tls.Config{}, [][]byte{nil}
	if s.CA != "" {
		if certificates[0], err = os.ReadFile(s.CA); err != nil {
			return nil, nil, err
		}
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(certificates[0]) {
			return nil, nil, fmt.Errorf("%s holds no PEM certificate", s.CA)
		}
	}
	if s.Cert != "" {
		own, err := tls.LoadX509KeyPair(s.Cert, s.Key)
		if err != nil {
			return nil, nil, err
		}
		secure.Certificates, certificates = []tls.Certificate{own}, append(certificates, own.Certificate...)
	}
	return secure, certificates, nil
}
