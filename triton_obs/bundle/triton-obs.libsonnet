// Patches for the triton-obs mixin. Each function returns an object to add to it.
// One that matches nothing is an error, so a patch cannot stop working unnoticed after an upgrade.
local alertName(rule) = if std.objectHas(rule, 'alert') then rule.alert else null;

local withAlert(name, groups) =
  if std.member([alertName(rule) for group in groups for rule in group.rules], name) then groups
  else error 'there is no alert named ' + name;

local titles(panels) = std.flattenArrays([
  [std.get(panel, 'title')] + titles(std.get(panel, 'panels', []))
  for panel in panels
]);

local patchPanels(panels, title, patch) = [
  (if std.objectHas(panel, 'panels') then panel { panels: patchPanels(panel.panels, title, patch) } else panel)
  + (if std.get(panel, 'title') == title then patch else {})
  for panel in panels
];

{
  // Replaces each alerting rule by f(rule).
  mapAlerts(f):: {
    prometheusAlerts+:: { groups: [group { rules: std.map(f, group.rules) } for group in super.groups] },
  },

  // Adds `patch` to every rule of that name. An alert that can page has two.
  patchAlert(name, patch):: {
    prometheusAlerts+:: {
      groups: [
        group { rules: [if alertName(rule) == name then rule + patch else rule for rule in group.rules] }
        for group in withAlert(name, super.groups)
      ],
    },
  },

  dropAlert(name):: {
    prometheusAlerts+:: {
      groups: [
        group { rules: [rule for rule in group.rules if alertName(rule) != name] }
        for group in withAlert(name, super.groups)
      ],
    },
  },

  // Adds `patch` to every panel of that title, in collapsed rows too. `file` is such as 'on-call.json'.
  patchPanel(file, title, patch):: {
    grafanaDashboards+:: {
      local dashboard = super[file],
      [file]:
        if std.member(titles(dashboard.panels), title)
        then dashboard { panels: patchPanels(dashboard.panels, title, patch) }
        else error file + ' has no panel titled ' + title,
    },
  },
}
