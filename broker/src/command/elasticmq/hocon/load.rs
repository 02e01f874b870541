//! A file, the files that it includes and the overrides, gathered into one tree.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hocon::HoconValue;
use hocon::parser::{AstField, AstNode};

use super::bounds::{MAX_INCLUDE_DEPTH, MAX_INCLUDES, MAX_TEXT_MIB, Room, check_levels};
use super::tree::{Keys, Node, Place, Substitution, open};
use super::{include, syntax};
use crate::command::text;

pub(in crate::command::elasticmq) fn load(
    file: Option<(&Path, &str)>,
    overrides: &BTreeMap<String, String>,
) -> Result<Keys> {
    let mut loader =
        Loader { room: Room::new(), reading: Vec::new(), text_bytes: 0, includes: 0, next_id: 0 };
    let mut keys = Keys::new();
    if let Some((path, text)) = file {
        loader.file(&mut keys, &mut Vec::new(), path, text)?;
    }
    for (name, value) in overrides {
        // As in Java, `a.b` wins over `a`, whichever comes first.
        let within = format!("{name}.");
        if overrides.range(within.clone()..).next().is_some_and(|it| it.0.starts_with(&within)) {
            continue;
        }
        let path: Vec<_> = name.split('.').map(str::to_owned).collect();
        check_levels(path.len())?;
        loader.define(&mut keys, &path, Node::Text(value.clone()))?;
    }
    Ok(keys)
}

struct Loader {
    room: Room,
    /// The files that include each other just now.
    reading: Vec<PathBuf>,
    text_bytes: usize,
    includes: usize,
    next_id: usize,
}

struct File<'a> {
    folder: &'a Path,
    place: Place,
    /// How many keys lead to the section that it is included in.
    levels: usize,
}

/// In each method, `path` leads from the top to the keys or the value at hand.
impl Loader {
    fn file(
        &mut self,
        keys: &mut Keys,
        path: &mut Vec<String>,
        name: &Path,
        text: &str,
    ) -> Result<()> {
        let place = Place { included: (!self.reading.is_empty()).then(|| name.into()), line: None };
        let real_name = name.canonicalize().unwrap_or_else(|_| name.to_owned());
        self.text_bytes += text.len();
        if self.reading.contains(&real_name) {
            bail!(place.error("the file includes itself"));
        } else if self.reading.len() > MAX_INCLUDE_DEPTH {
            bail!(place.error(format_args!("includes are over {MAX_INCLUDE_DEPTH} deep")));
        } else if self.text_bytes > MAX_TEXT_MIB << 20 {
            bail!(place.error(format_args!("the files together are over {MAX_TEXT_MIB} MiB")));
        }
        if text::has_ending(name, ".properties") {
            return self.properties(keys, text).map_err(|error| place.error(error));
        }
        let fields = syntax::parse(text, &place)?;
        let file = File { folder: name.parent().unwrap_or(name), place, levels: path.len() };
        self.reading.push(real_name);
        self.fields(keys, path, fields, &file)?;
        self.reading.pop();
        Ok(())
    }

    fn properties(&mut self, keys: &mut Keys, text: &str) -> Result<()> {
        // The library's message would quote the line.
        let Ok(all) = hocon::adapters::properties::parse(text, None) else {
            bail!("a \\u escape is wrong, or a key has too many parts");
        };
        let tops = all.keys().into_iter();
        let mut left: Vec<_> = tops
            .filter_map(|key| Some((vec![key.to_owned()], all.get(&format!("{key:?}"))?)))
            .collect();
        while let Some((path, value)) = left.pop() {
            self.room.take_path(&path)?;
            match value {
                HoconValue::Object(members) => {
                    for (key, member) in members {
                        self.room.take_path(&path)?;
                        left.push(([&path[..], std::slice::from_ref(key)].concat(), member));
                    }
                }
                HoconValue::Scalar(text) => {
                    self.define(keys, &path, Node::Text(text.raw.clone()))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn fields(
        &mut self,
        keys: &mut Keys,
        path: &mut Vec<String>,
        fields: Vec<AstField>,
        file: &File<'_>,
    ) -> Result<()> {
        let levels = path.len();
        for AstField { key, value, append, pos } in fields {
            let place = file.place.at(pos.line);
            check_levels(levels + key.len()).map_err(|error| place.error(error))?;
            path.extend(key);
            match value {
                AstNode::Include { path: name, required, is_file, .. } => {
                    // As in ElasticMQ, `file(…)` starts at the working directory.
                    let folder = if is_file { Path::new("") } else { file.folder };
                    for found in self.find(&name, folder, required, &place)? {
                        let place = Place { included: Some(found.as_path().into()), line: None };
                        let text =
                            text::read(&found, MAX_TEXT_MIB).map_err(|it| place.error(it))?;
                        self.file(keys, path, &found, &text)?;
                    }
                }
                AstNode::Object { fields, .. } if !append => {
                    let section = self.section(keys, &path[levels..])?;
                    self.fields(section, path, fields, file)?;
                }
                value => {
                    let mut node = self.node(value, path, file)?;
                    if append {
                        let earlier = self.substitution(path.clone(), 0, true, place.clone())?;
                        node = Node::Joined(vec![earlier, Node::List(vec![node])], place);
                    }
                    self.define(keys, &path[levels..], node)?;
                }
            }
            path.truncate(levels);
        }
        Ok(())
    }

    fn find(
        &mut self,
        name: &str,
        folder: &Path,
        required: bool,
        place: &Place,
    ) -> Result<Vec<PathBuf>> {
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            bail!(place.error(format_args!("the files have over {MAX_INCLUDES} includes")));
        }
        let found = include::find(name, folder).map_err(|error| place.error(error))?;
        if found.is_empty() && !include::is_built_in(name) {
            if required {
                bail!(place.error(format_args!("{name:.200} is required, and is not found")));
            }
            // HOCON skips it in silence, but a file that was not mounted should be noticed.
            let first = self.reading.first().cloned().unwrap_or_default();
            let what = place.error(format_args!("{name:.200}: not found, so nothing is included"));
            tracing::warn!("{}: {what}", first.display());
        }
        Ok(found)
    }

    fn node(&mut self, value: AstNode, path: &mut Vec<String>, file: &File<'_>) -> Result<Node> {
        self.room.take(0)?;
        Ok(match value {
            AstNode::Scalar { value, separator: true, .. } => Node::Space(value.raw),
            AstNode::Scalar { value, .. } if value.value_type == hocon::ScalarType::Null => {
                Node::Null
            }
            AstNode::Scalar { value, .. } => Node::Text(value.raw),
            AstNode::Array { items, pos } => {
                // A list is a level too, or includes in lists could nest without end.
                path.push(String::new());
                check_levels(path.len()).map_err(|error| file.place.at(pos.line).error(error))?;
                let items = self.nodes(items, path, file)?;
                path.pop();
                Node::List(items)
            }
            AstNode::Concat { nodes, pos } => {
                Node::Joined(self.nodes(nodes, path, file)?, file.place.at(pos.line))
            }
            AstNode::Object { fields, .. } => {
                let mut keys = Keys::new();
                self.fields(&mut keys, path, fields, file)?;
                Node::Section(keys)
            }
            AstNode::Substitution { segments, optional, pos, .. } => {
                let place = file.place.at(pos.line);
                check_levels(segments.len()).map_err(|error| place.error(error))?;
                let written = segments.into_iter().map(|segment| segment.text);
                let whole = path[..file.levels].iter().cloned().chain(written).collect();
                self.substitution(whole, file.levels, optional, place)?
            }
            AstNode::Include { pos, .. } => {
                bail!(file.place.at(pos.line).error("expected a value"))
            }
        })
    }

    fn nodes(
        &mut self,
        values: Vec<AstNode>,
        path: &mut Vec<String>,
        file: &File<'_>,
    ) -> Result<Vec<Node>> {
        values.into_iter().map(|value| self.node(value, path, file)).collect()
    }

    fn substitution(
        &mut self,
        path: Vec<String>,
        written_from: usize,
        is_optional: bool,
        place: Place,
    ) -> Result<Node> {
        self.room.take_path(&path)?;
        self.next_id += 1;
        let id = self.next_id;
        Ok(Node::Substitution(Box::new(Substitution {
            id,
            path,
            written_from,
            is_optional,
            place,
        })))
    }

    fn section<'a>(&mut self, mut keys: &'a mut Keys, within: &[String]) -> Result<&'a mut Keys> {
        for key in within {
            if !keys.contains_key(key) {
                self.room.take(key.len())?;
            }
            keys = open(keys, key);
        }
        Ok(keys)
    }

    fn define(&mut self, keys: &mut Keys, within: &[String], node: Node) -> Result<()> {
        if let Some((last, sections)) = within.split_last() {
            self.section(keys, sections)?.entry(last.clone()).or_default().push(node);
        }
        Ok(())
    }
}
