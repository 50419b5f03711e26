package redisstore

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/heed/heed/internal/testenv"
	"github.com/heed/heed/store"
	"github.com/heed/heed/store/storetest"
)

// patient keeps a busy machine from passing for an outage.
const patient = "timeout=20s"

// conform runs the suite on url, which must end in "?" or "&".
func conform(t *testing.T, url string) {
	cases := 0
	storetest.Run(t, func(*testing.T) storetest.Opener {
		cases++
		return func() (store.Store, error) { return Open(fmt.Sprintf("%s%s&prefix=case%d", url, patient, cases)) }
	})
}

func TestStandalone(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t, `requirepass "p@ss/word"`)
	conform(t, "redis://:p%40ss%2Fword@"+redis.Addr+"/3?")
}

// The rules are those that docs/reference/stores.md gives.
func TestUserWithLeastRights(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t, "user default off",
		"user heed on >pw ~{case*}:* +@connection +eval +evalsha +time +scan +del +pexpire +@hash +cluster|slots +cluster|shards +role")
	conform(t, "redis://heed:pw@"+redis.Addr+"?")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	redis, pemFile := startTLS(t)
	conform(t, "rediss://"+redis.Addr+"?ca_file="+pemFile+"&cert_file="+pemFile+"&")
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	shared := []string{"requirepass data", "masterauth data", "repl-diskless-sync-delay 0"}
	primary := testenv.StartRedis(t, shared...)
	replica := testenv.StartRedis(t, append(shared, "replicaof 127.0.0.1 "+primary.Port())...)
	testenv.Eventually(t, time.Minute, "the replica is in step", func() bool {
		return strings.Contains(replica.Do("-a", "data", "info", "replication"), "master_link_status:up")
	})
	sentinel := testenv.StartRedis(t, "sentinel monitor main 127.0.0.1 "+primary.Port()+" 1", "sentinel auth-pass main data",
		"sentinel down-after-milliseconds main 2000", "sentinel failover-timeout main 2000", "requirepass watch")
	dead := testenv.StartRedis(t)
	dead.Kill()
	url := "redis://:data@" + dead.Addr + "?addr=" + sentinel.Addr + "&master_set=main&sentinel_password=watch&"
	conform(t, url)

	t.Run("failover", func(t *testing.T) {
		s := open(t, url+patient)
		testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
		testenv.Eventually(t, time.Minute, "the replica has the record", func() bool { return replica.Do("-a", "data", "exists", "{heed}:k") == "1" })
		primary.Kill()
		testenv.Eventually(t, time.Minute, "an update succeeds", func() bool { return s.Update(t.Context(), "k", testenv.Increment) == nil })
		if got := replica.Do("-a", "data", "hget", "{heed}:k", "value"); got != "2" {
			t.Errorf("the new primary holds %q, want 2", got)
		}
	})
	t.Run("wrong settings", func(t *testing.T) {
		base := "redis://:data@" + sentinel.Addr + "?" + patient
		wantConfigError(t, base+"&master_set=other&sentinel_password=watch", "master_set")
		wantConfigError(t, base+"&master_set=main", "sentinel_password")
		wantConfigError(t, "redis://:watch@"+sentinel.Addr+"?"+patient, "master_set")
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	var nodes []*testenv.Redis
	var firstBus string
	for i, slots := range [][2]string{{"0", "5000"}, {"5001", "11000"}, {"11001", "16383"}} {
		_, bus, _ := net.SplitHostPort(testenv.FreeAddr(t))
		node := testenv.StartRedis(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-announce-ip 127.0.0.1")
		node.Do("cluster", "set-config-epoch", strconv.Itoa(i+1))
		node.Do("cluster", "addslotsrange", slots[0], slots[1])
		if nodes = append(nodes, node); i == 0 {
			firstBus = bus
		}
		node.Do("cluster", "meet", "127.0.0.1", nodes[0].Port(), firstBus)
	}
	for _, node := range nodes {
		testenv.Eventually(t, time.Minute, "the cluster is up", func() bool { return strings.Contains(node.Do("cluster", "info"), "cluster_state:ok") })
	}
	conform(t, nodes[0].URL()+"?addr="+nodes[1].Addr+"&")

	t.Run("the slot moves", func(t *testing.T) {
		s := open(t, nodes[0].URL()+"?"+patient)
		testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
		slot := nodes[0].Do("cluster", "keyslot", "{heed}:k")
		from, to := nodes[0], nodes[1]
		for i, node := range nodes {
			if node.Do("cluster", "countkeysinslot", slot) == "1" {
				from, to = node, nodes[(i+1)%len(nodes)]
			}
		}
		fromID, toID := from.Do("cluster", "myid"), to.Do("cluster", "myid")
		to.Do("cluster", "setslot", slot, "importing", fromID)
		from.Do("cluster", "setslot", slot, "migrating", toID)
		from.Do("migrate", "127.0.0.1", to.Port(), "{heed}:k", "0", "20000")
		testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
		to.Do("cluster", "setslot", slot, "node", toID)
		from.Do("cluster", "setslot", slot, "node", toID)
		testenv.Must(t, s.Update(t.Context(), "k", testenv.Increment))
		if got := to.Do("hget", "{heed}:k", "value"); got != "3" {
			t.Errorf("the new node holds %q, want 3", got)
		}
	})
}

// startTLS returns a server that asks for a client certificate, and one file
// that serves as authority, certificate and key on both sides.
func startTLS(t *testing.T) (*testenv.Redis, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testenv.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.Must(t, err)
	path := filepath.Join(t.TempDir(), "all.pem")
	testenv.Must(t, os.WriteFile(path, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
	return testenv.StartRedis(t, "port 0", "tls-port PORT", "tls-cert-file "+path, "tls-key-file "+path, "tls-ca-cert-file "+path), path
}
