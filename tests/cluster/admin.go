package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/filter"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// adminCall is a request that gohbase has no call for.
type adminCall struct {
	hrpc.Call
	method            string
	request, response proto.Message
}

func (c adminCall) Name() string               { return c.method }
func (c adminCall) ToProto() proto.Message     { return c.request }
func (c adminCall) NewResponse() proto.Message { return c.response }

// ask sends one request on a connection of its own.
func ask(ctx context.Context, port int, service region.ClientType, method string, request, response proto.Message) error {
	// gohbase logs every failed connection, and the error returned says enough.
	logrus.SetOutput(io.Discard)
	client := region.NewClient(loopback(port), service, 0, 0, "admin", patience, nil)
	if err := client.Dial(ctx); err != nil {
		return fmt.Errorf("connect to port %d: %w", port, err)
	}
	defer client.Close()
	call := adminCall{hrpc.NewGetProcedureState(ctx, 0), method, request, response}
	client.QueueRPC(call)
	select {
	case result := <-call.ResultChan():
		return result.Error
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", method, ctx.Err())
	}
}

func (h *HBase) askMaster(ctx context.Context, method string, request, response proto.Message) error {
	return ask(ctx, h.masterPort, region.MasterClient, method, request, response)
}

// procedure has the master run a procedure, and waits for its end.
func (h *HBase) procedure(method string, request proto.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var started pb.CreateTableResponse // Every such reply begins with the ID.
	if err := h.askMaster(ctx, method, request, &started); err != nil {
		return err
	}
	if started.ProcId == nil {
		return nil // HBase 1 alters a table within the call.
	}
	return poll(func(ctx context.Context) error {
		var result pb.GetProcedureResultResponse
		request := &pb.GetProcedureResultRequest{ProcId: started.ProcId}
		if err := h.askMaster(ctx, "getProcedureResult", request, &result); err != nil {
			return err
		}
		if result.Exception != nil {
			return finalError{fmt.Errorf("%s: %s", method, result.Exception.GetGenericException().GetMessage())}
		}
		if result.GetState() == pb.GetProcedureResultResponse_RUNNING {
			return fmt.Errorf("%s has not ended", method)
		}
		return nil
	})
}

// message builds a request whose fields, numbered from 1, hold these bytes.
func message(fields ...[]byte) *emptypb.Empty {
	var wire []byte
	for i, field := range fields {
		wire = protowire.AppendBytes(protowire.AppendTag(wire, protowire.Number(i+1), protowire.BytesType), field)
	}
	m := new(emptypb.Empty)
	m.ProtoReflect().SetUnknown(wire)
	return m
}

// liveServers returns the region servers that the master knows, by port.
func (h *HBase) liveServers(ctx context.Context) (map[int]*pb.ServerName, error) {
	var status pb.GetClusterStatusResponse
	if err := h.askMaster(ctx, "GetClusterStatus", &pb.GetClusterStatusRequest{}, &status); err != nil {
		return nil, err
	}
	servers := map[int]*pb.ServerName{}
	for _, live := range status.GetClusterStatus().GetLiveServers() {
		servers[int(live.GetServer().GetPort())] = live.GetServer()
	}
	return servers, nil
}

func (h *HBase) serving(ctx context.Context) error {
	// The master refuses this call until it has finished starting.
	if err := h.askMaster(ctx, "ListNamespaceDescriptors", new(emptypb.Empty), new(emptypb.Empty)); err != nil {
		return err
	}
	servers, err := h.liveServers(ctx)
	if err != nil {
		return err
	}
	for i, port := range h.serverPorts {
		// The master lists a killed server until its session ends, so ask it too.
		if err := ask(ctx, port, "AdminService", "GetServerInfo", new(emptypb.Empty), new(emptypb.Empty)); err != nil {
			return err
		}
		if servers[port] == nil {
			return fmt.Errorf("the master does not know region server %d", i)
		}
	}
	return nil
}

// CreateStockTables makes a data table and its "-uid" table as OpenTSDB's own
// script does, but with Snappy or GZ for LZO. The data table is split at the keys.
func (h *HBase) CreateStockTables(table string, splits ...[]byte) error {
	family := map[string]string{"VERSIONS": "1", "BLOOMFILTER": "ROW", "COMPRESSION": "SNAPPY", "DATA_BLOCK_ENCODING": "DIFF"}
	if isEarlier(h.options.Version) {
		family["COMPRESSION"] = "GZ"
	}
	ctx := context.Background()
	data := hrpc.NewCreateTable(ctx, []byte(table), map[string]map[string]string{"t": family}, hrpc.SplitKeys(splits))
	uids := hrpc.NewCreateTable(ctx, []byte(table+"-uid"), map[string]map[string]string{"id": family, "name": family})
	return errors.Join(h.procedure(data.Name(), data.ToProto()), h.procedure(uids.Name(), uids.ToProto()))
}

// Family returns the attributes of a column family, such as COMPRESSION.
func (h *HBase) Family(table, family string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var tables pb.GetTableDescriptorsResponse
	request := &pb.GetTableDescriptorsRequest{TableNames: []*pb.TableName{tableName(table)}}
	if err := h.askMaster(ctx, "GetTableDescriptors", request, &tables); err != nil {
		return nil, err
	}
	attributes := map[string]string{}
	for _, schema := range tables.TableSchema {
		for _, f := range schema.ColumnFamilies {
			for _, pair := range f.Attributes {
				if string(f.Name) == family {
					attributes[string(pair.First)] = string(pair.Second)
				}
			}
		}
	}
	return attributes, nil
}

// Tables lists the tables, without their namespaces.
func (h *HBase) Tables() ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var found pb.GetTableNamesResponse
	if err := h.askMaster(ctx, "GetTableNames", &pb.GetTableNamesRequest{}, &found); err != nil {
		return nil, err
	}
	var names []string
	for _, name := range found.TableNames {
		names = append(names, string(name.Qualifier))
	}
	return names, nil
}

func tableName(table string) *pb.TableName {
	namespace, name, ok := strings.Cut(table, ":")
	if !ok {
		namespace, name = "default", table
	}
	return &pb.TableName{Namespace: []byte(namespace), Qualifier: []byte(name)}
}

// Region is a part of a table.
type Region struct {
	Start, Stop []byte
	// Server is its index in HBase.RegionServers, or -1 while it is not open.
	Server int

	name, info []byte
}

// scan returns a table's rows from start up to stop.
func (h *HBase) scan(table string, start, stop []byte, options ...func(hrpc.Call) error) ([]*hrpc.Result, error) {
	client := gohbase.NewClient(h.Quorum)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	scan, err := hrpc.NewScanRange(ctx, []byte(table), start, stop, options...)
	if err != nil {
		return nil, err
	}
	var rows []*hrpc.Result
	for scanner := client.Scan(scan); ; {
		row, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
}

// PutWideRow writes a row of many cells in one put, as a client other than promtsd would.
func (h *HBase) PutWideRow(table, family string, key []byte, cells int) error {
	client := gohbase.NewClient(h.Quorum)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	columns := map[string][]byte{}
	for i := range cells {
		columns[strconv.Itoa(i)] = []byte{1}
	}
	put, err := hrpc.NewPut(ctx, []byte(table), key, map[string]map[string][]byte{family: columns})
	if err != nil {
		return err
	}
	_, err = client.Put(put)
	return err
}

// Keys lists the keys of a region's rows.
func (h *HBase) Keys(table string, r Region) ([][]byte, error) {
	rows, err := h.scan(table, r.Start, r.Stop, hrpc.Filters(filter.NewFirstKeyOnlyFilter()))
	keys := make([][]byte, len(rows))
	for i, row := range rows {
		keys[i] = row.Cells[0].Row
	}
	return keys, err
}

// Regions lists a table's regions in key order.
func (h *HBase) Regions(table string) ([]Region, error) {
	rows, err := h.scan("hbase:meta", []byte(table+",,"), []byte(table+"-,,"))
	if err != nil {
		return nil, err
	}
	var regions []Region
	for _, row := range rows {
		columns := map[string][]byte{}
		for _, cell := range row.Cells {
			columns[string(cell.Qualifier)] = cell.Value
		}
		r := Region{name: row.Cells[0].Row, info: bytes.TrimPrefix(columns["regioninfo"], []byte("PBUF")), Server: -1}
		var info pb.RegionInfo
		if err := proto.Unmarshal(r.info, &info); err != nil {
			return nil, err
		}
		if string(columns["state"]) == "OPEN" {
			r.Server = slices.IndexFunc(h.serverPorts, func(port int) bool {
				return string(columns["server"]) == "localhost:"+strconv.Itoa(port)
			})
		}
		r.Start, r.Stop = info.StartKey, info.EndKey
		if !info.GetSplit() {
			regions = append(regions, r)
		}
	}
	return regions, nil
}

// Split cuts a region in two at a key. HBase refuses while the region still
// refers to the files of an earlier split.
func (h *HBase) Split(r Region, key []byte) error {
	return h.procedure("SplitRegion", message(r.info, key))
}

// Move hands a region to one of the region servers.
func (h *HBase) Move(r Region, server int) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	servers, err := h.liveServers(ctx)
	if err != nil {
		return err
	}
	encodedName := r.name[len(r.name)-33 : len(r.name)-1]
	return h.askMaster(ctx, "MoveRegion", &pb.MoveRegionRequest{
		Region:         &pb.RegionSpecifier{Type: pb.RegionSpecifier_ENCODED_REGION_NAME.Enum(), Value: encodedName},
		DestServerName: servers[h.serverPorts[server]],
	}, new(emptypb.Empty))
}

// Flush writes what a table holds in memory to files.
func (h *HBase) Flush(table string) error {
	name, err := proto.Marshal(tableName(table))
	if err != nil {
		return err
	}
	return h.procedure("FlushTable", message(name))
}

// Compact starts a major compaction of an open region, which drops the delete
// markers in its files. It does not wait for the end.
func (h *HBase) Compact(r Region) error {
	specifier, err := proto.Marshal(&pb.RegionSpecifier{Type: pb.RegionSpecifier_REGION_NAME.Enum(), Value: r.name})
	if err != nil {
		return err
	}
	request := message(specifier)
	major := protowire.AppendVarint(protowire.AppendTag(nil, 2, protowire.VarintType), 1)
	request.ProtoReflect().SetUnknown(append(request.ProtoReflect().GetUnknown(), major...))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return ask(ctx, h.serverPorts[r.Server], "AdminService", "CompactRegion", request, new(emptypb.Empty))
}
