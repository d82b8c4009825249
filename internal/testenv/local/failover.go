package local

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Do runs a command on a connection of its own, and returns the reply as text.
func (r *Redis) Do(command ...any) (string, error) { return r.do(context.Background(), command...) }

// info returns one field of INFO, or "" if the server has none of that name.
func (r *Redis) info(field string) (string, error) {
	reply, err := r.Do("INFO", "replication", "persistence")
	_, rest, _ := strings.Cut(reply, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value, err
}

func (r *Redis) infoNumber(field string) (int64, error) {
	value, err := r.info(field)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(value, 10, 64)
}

// Writes counts the changes that the server has made since it last saved.
func (r *Redis) Writes() (int64, error) { return r.infoNumber("rdb_changes_since_last_save") }

// Pair is a master and its only replica.
type Pair struct{ Master, Replica *Redis }

// AwaitCopy waits until the replica has all that the master has now.
func (p Pair) AwaitCopy() error {
	if err := p.Replica.awaitLink(); err != nil {
		return err
	}
	want, err := p.Master.infoNumber("master_repl_offset")
	if err != nil {
		return err
	}
	return Await(context.Background(), func(context.Context) error {
		have, err := p.Replica.infoNumber("slave_repl_offset")
		if err == nil && have < want {
			err = fmt.Errorf("the replica %s is at offset %d of %d", p.Replica.Addr, have, want)
		}
		return err
	})
}

// CutReplication lets the replica catch up, and then keeps it from the master
// until MendReplication. A failover meanwhile loses all that the master writes.
func (p Pair) CutReplication() error {
	if err := p.AwaitCopy(); err != nil {
		return err
	}
	// The master has no password, so it turns away a replica that offers one.
	if _, err := p.Replica.Do("CONFIG", "SET", "masterauth", "cut"); err != nil {
		return err
	}
	return Await(context.Background(), func(context.Context) error {
		if _, err := p.Master.Do("CLIENT", "KILL", "TYPE", "replica"); err != nil {
			return err
		}
		state, err := p.Replica.info("master_link_status")
		if err == nil && state != "down" {
			err = errors.New("the replica is still linked")
		}
		return err
	})
}

// AwaitPromotion waits until the replica has become a master.
func (p Pair) AwaitPromotion() error { return p.Replica.await("role:master", 1, "INFO", "replication") }

// MendReplication lets the server that was cut off follow a master again.
func (p Pair) MendReplication() error {
	_, err := p.Replica.Do("CONFIG", "SET", "masterauth", "")
	return err
}
