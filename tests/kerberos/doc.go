// Package kerberos tests promtsd on an HBase that demands Kerberos and checks grants.
// The tests need the tag integration.
package kerberos
