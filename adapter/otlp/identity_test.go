package otlp

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
)

func TestAnInstanceDependsOnTypesAndNotOnOrder(t *testing.T) {
	instanceOf := func(fill func(pcommon.Map)) string {
		attributes := pcommon.NewMap()
		fill(attributes)
		nameInstance(attributes)
		return attributeText(attributes, serviceInstance)
	}
	require.NotEqual(t,
		instanceOf(func(m pcommon.Map) { m.PutInt("n", 1) }),
		instanceOf(func(m pcommon.Map) { m.PutStr("n", "1") }))
	nested := func(keys ...string) func(pcommon.Map) {
		return func(m pcommon.Map) {
			inner := m.PutEmptySlice("n").AppendEmpty().SetEmptyMap()
			for _, key := range keys {
				inner.PutStr(key, "value of "+key)
			}
		}
	}
	require.Equal(t, instanceOf(nested("a", "b")), instanceOf(nested("b", "a")))
	long := instanceOf(func(m pcommon.Map) { m.PutStr("host.name", strings.Repeat("€", 100)) })
	require.Regexp(t, "^€{21}-[0-9a-f]{12}$", long)
}
