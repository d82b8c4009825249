package report

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// The tables have those columns of Apollo and Nacos that the queries use.
const configServerTables = `
CREATE TABLE AppNamespace (Id INT PRIMARY KEY, Name VARCHAR(32), AppId VARCHAR(64), IsPublic BIT(1), IsDeleted BIT(1));
CREATE TABLE Namespace (Id INT PRIMARY KEY, AppId VARCHAR(64), ClusterName VARCHAR(32), NamespaceName VARCHAR(32), IsDeleted BIT(1));
CREATE TABLE Item (NamespaceId INT, ` + "`Key`" + ` VARCHAR(128), IsDeleted BIT(1), DataChange_CreatedTime TIMESTAMP NULL);
INSERT INTO AppNamespace VALUES (1, 'application', 'shop', 0, 0), (2, 'routes.yml', 'shop', 0, 0), (3, 'ops.common', 'platform', 1, 0);
INSERT INTO Namespace VALUES (1, 'shop', 'default', 'application', 0), (2, 'shop', 'east', 'application', 0),
  (3, 'shop', 'default', 'routes.yml', 0), (4, 'platform', 'default', 'ops.common', 0), (5, 'shop', 'default', 'ops.common', 0),
  (6, 'shop', 'default', 'deleted', 1);
INSERT INTO Item VALUES (1, 'pool.maxSize', 0, '2026-03-08 12:00'), (2, 'pool.maxSize', 0, '2026-01-02 12:00'), (1, '', 0, NULL), (1, 'deleted', 1, NULL),
  (3, 'content', 0, NULL), (4, 'timeout', 0, NULL), (4, 'retries', 0, NULL), (5, 'timeout', 0, NULL), (6, 'a', 0, NULL);
CREATE TABLE config_info (data_id VARCHAR(255), group_id VARCHAR(128), tenant_id VARCHAR(128), app_name VARCHAR(128), gmt_create DATETIME);
INSERT INTO config_info VALUES ('billing.yaml', 'DEFAULT_GROUP', '', NULL, '2026-03-08'), ('shop.properties', 'DEFAULT_GROUP', 'public', '', NULL),
  ('warehouse', 'DEFAULT_GROUP', '', '', NULL), ('billing.yaml', 'DEFAULT_GROUP', 'dev', '', NULL), ('rates.json', 'PAY', '', 'billing', NULL)`

func TestTheDocumentedQueriesGiveEachServiceItsOwnGroup(t *testing.T) {
	db := testenv.MySQL(t)
	for statement := range strings.SplitSeq(configServerTables, ";") {
		if _, err := db.DB.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	page, err := os.ReadFile("../../../docs/catalogs.md")
	if err != nil {
		t.Fatal(err)
	}
	wanted := []string{
		"shop:application:pool.maxSize(shop)@01-02 shop:ops.common:timeout(shop) shop:routes.yml:content(shop)",
		"ops.common:retries ops.common:timeout routes.yml:content(shop)",
		"dev:DEFAULT_GROUP:billing.yaml(dev:billing) public:DEFAULT_GROUP:billing.yaml(public:billing)@03-08 " +
			"public:DEFAULT_GROUP:shop.properties(public:shop) public:DEFAULT_GROUP:warehouse(public:warehouse) public:PAY:rates.json(public:billing)",
	}
	queries := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllSubmatch(page, -1)
	if len(queries) != len(wanted) {
		t.Fatalf("the page has %d queries, want %d", len(queries), len(wanted))
	}
	for i, want := range wanted {
		entries, err := load(t.Context(), CatalogConfig{DSN: setting.Secret(db.DSN), Query: string(queries[i][1])}, time.UTC)
		if got := showEntries(entries); err != nil || got != want {
			t.Errorf("%s\ngot  %s (%v)\nwant %s", queries[i][1], got, err, want)
		}
	}
}
