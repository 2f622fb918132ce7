//! Finds the commands of a script for bash, with brush-parser.

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token};

/// The parser recurses and backtracks, so it is given no script that is longer or could be nested
/// more deeply than this.
const MOST_BYTES: usize = 128 << 10;
const MOST_EXPANSIONS: usize = 100;
const MOST_COMPOUNDS: usize = 64;
const DEEPEST_NESTING: usize = 6;

/// What a script is made of.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Structure {
    /// All its simple commands, those in functions and substitutions too.
    pub commands: Vec<SimpleCommand>,
    /// It has more than literal words joined by `&&`, `||`, `;` and `|`.
    pub is_complex: bool,
    /// It puts a command in the background with `&`.
    pub has_background: bool,
    /// The pipelines of several stages that its own shell waits for, in the order of the text.
    pub pipelines: Vec<Pipeline>,
    /// How many of those come before its last statement.
    pub pipelines_before_last_statement: usize,
    /// Its text ends with one of those, or with what `||` runs only if that fails.
    pub ends_in_pipeline: bool,
}

/// The [words](SimpleCommand::words) of each stage. A compound command has none.
#[derive(Debug, PartialEq, Eq)]
pub struct Pipeline(pub Vec<Vec<String>>);

/// A program with its arguments, assignments and redirections.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SimpleCommand {
    /// As it is written, with single spaces and without any here-document.
    pub text: String,
    /// The program and its arguments without their quotes, up to the first that has to be expanded.
    pub words: Vec<String>,
    /// The program and all its arguments. One that has to be expanded is as it is written.
    pub arguments: Vec<String>,
    /// It is a later stage of a pipeline.
    pub reads_pipe: bool,
    /// Its output goes to a file or into a substitution.
    pub is_captured: bool,
}

impl Structure {
    /// `None` if the script cannot be parsed.
    pub fn of(script: &str) -> Option<Self> {
        let expansions = ["$(", "${", "$["].map(|opening| script.matches(opening).count());
        if script.len() > MOST_BYTES || expansions.iter().sum::<usize>() > MOST_EXPANSIONS {
            return None;
        }
        let mut structure = Self::default();
        structure.script(script).map(|()| structure)
    }

    fn script(&mut self, script: &str) -> Option<()> {
        let options = ParserOptions::default();
        let tokens = brush_parser::uncached_tokenize_str(script, &options.tokenizer_options());
        let tokens = tokens.ok().filter(|tokens| is_shallow(tokens))?;
        let program = brush_parser::parse_tokens(&tokens, &options, &Default::default()).ok()?;
        program.complete_commands.iter().try_for_each(|list| self.list(list))
    }

    fn list(&mut self, list: &ast::CompoundList) -> Option<()> {
        for ast::CompoundListItem(chain, separator) in &list.0 {
            let is_background = matches!(separator, ast::SeparatorOperator::Async);
            self.has_background |= is_background;
            self.is_complex |= self.has_background;
            let before = self.pipelines.len();
            for (operator, pipeline) in chain {
                let may_end_before =
                    self.ends_in_pipeline && matches!(operator, ast::PipelineOperator::Or);
                self.pipeline(pipeline)?;
                self.ends_in_pipeline |= may_end_before;
            }
            if is_background {
                self.pipelines.truncate(before);
                self.ends_in_pipeline = false;
            }
            // The outermost list is the last to get here.
            self.pipelines_before_last_statement = before;
        }
        Some(())
    }

    fn pipeline(&mut self, pipeline: &ast::Pipeline) -> Option<()> {
        self.is_complex |= pipeline.bang || pipeline.timed.is_some();
        let (before, mut stages) = (self.pipelines.len(), Vec::new());
        for command in &pipeline.seq {
            let first = self.commands.len();
            self.command(command)?;
            self.commands[first..].iter_mut().for_each(|it| it.reads_pipe |= !stages.is_empty());
            let simple =
                self.commands.last().filter(|_| matches!(command, ast::Command::Simple(_)));
            stages.push(simple.map(|simple| simple.words.clone()).unwrap_or_default());
        }
        match &pipeline.seq[..] {
            [ast::Command::Function(_)] => self.ends_in_pipeline = false,
            [ast::Command::Compound(body, _)]
                if !matches!(body, Compound::Subshell(_) | Compound::Arithmetic(_)) => {}
            // The pipelines within any other command run in subshells.
            _ => {
                self.pipelines.truncate(before);
                self.ends_in_pipeline = stages.len() > 1;
                self.pipelines.extend(self.ends_in_pipeline.then_some(Pipeline(stages)));
            }
        }
        Some(())
    }

    fn command(&mut self, command: &ast::Command) -> Option<()> {
        let redirections = match command {
            ast::Command::Simple(simple) => return self.simple(simple),
            ast::Command::Compound(body, redirections)
            | ast::Command::Function(ast::FunctionDefinition {
                body: ast::FunctionBody(body, redirections),
                ..
            }) => self.compound(body).map(|()| redirections),
            ast::Command::ExtendedTest(test) => self.quoted(&test.to_string()).map(|()| &None),
        }?;
        self.is_complex = true;
        redirections.iter().flat_map(|list| &list.0).try_for_each(|it| self.redirection(it))
    }

    fn compound(&mut self, compound: &Compound) -> Option<()> {
        match compound {
            Compound::Arithmetic(it) => self.quoted(&it.expr.value),
            Compound::BraceGroup(it) => self.list(&it.list),
            Compound::Subshell(it) => self.list(&it.list),

            Compound::WhileClause(it) | Compound::UntilClause(it) => {
                [&it.0, &it.1.list].into_iter().try_for_each(|list| self.list(list))
            }
            Compound::ArithmeticForClause(it) => {
                let mut parts = [&it.initializer, &it.condition, &it.updater].into_iter().flatten();
                parts.try_for_each(|part| self.quoted(&part.value))?;
                self.list(&it.body.list)
            }
            Compound::ForClause(it) => {
                it.values.iter().flatten().try_for_each(|word| self.word(word).map(drop))?;
                self.list(&it.body.list)
            }
            Compound::CaseClause(it) => {
                let patterns = it.cases.iter().flat_map(|case| &case.patterns);
                patterns.chain([&it.value]).try_for_each(|word| self.word(word).map(drop))?;
                it.cases.iter().flat_map(|case| &case.cmd).try_for_each(|list| self.list(list))
            }
            Compound::IfClause(it) => {
                let elses = it.elses.iter().flatten();
                let elses = elses.flat_map(|it| it.condition.iter().chain([&it.body]));
                [&it.condition, &it.then].into_iter().chain(elses).try_for_each(|it| self.list(it))
            }
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) -> Option<()> {
        let name = simple.word_or_name.clone().map(Item::Word);
        let prefix = simple.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = simple.suffix.iter().flat_map(|suffix| &suffix.0);
        let (mut text, mut words, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for item in prefix.chain(&name).chain(suffix) {
            match item {
                Item::AssignmentWord(_, word) if words.is_empty() => {
                    self.word(word)?;
                    self.is_complex = true;
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    let value = self.word(word)?;
                    arguments.push(value.clone().unwrap_or_else(|| word.value.clone()));
                    words.push(value);
                }
                Item::IoRedirect(redirection) => self.redirection(redirection)?,
                Item::ProcessSubstitution(_, inner) => {
                    self.list(&inner.list)?;
                    words.push(None);
                }
            }
            if !matches!(item, Item::IoRedirect(ast::IoRedirect::HereDocument(..))) {
                text.push(item.to_string());
            }
        }
        self.is_complex |= words.contains(&None);
        let words = words.into_iter().map_while(|word| word).collect();
        let is_captured =
            simple.suffix.iter().flat_map(|suffix| &suffix.0).any(sends_output_to_file);
        let text = text.join(" ");
        self.commands.push(SimpleCommand {
            text,
            words,
            arguments,
            reads_pipe: false,
            is_captured,
        });
        Some(())
    }

    fn redirection(&mut self, redirection: &ast::IoRedirect) -> Option<()> {
        use ast::IoFileRedirectTarget::{Duplicate, Fd, Filename, ProcessSubstitution};
        use ast::IoRedirect::{File, HereDocument, HereString, OutputAndError};
        self.is_complex = true;
        match redirection {
            File(.., Filename(word) | Duplicate(word))
            | HereString(_, word)
            | OutputAndError(word, _) => self.word(word).map(drop),
            File(.., ProcessSubstitution(_, inner)) => self.list(&inner.list),
            HereDocument(_, here) if here.requires_expansion => self.quoted(&here.doc.value),
            File(.., Fd(_)) | HereDocument(..) => Some(()),
        }
    }

    /// Notes the commands that a word runs. Gives its value, if that needs no expansion.
    fn word(&mut self, word: &ast::Word) -> Option<Option<String>> {
        // A word in single quotes is skipped in one step, however it is nested.
        if (word.value.contains('$') || !word.value.starts_with('\''))
            && !is_shallow_word(&word.value)
        {
            return None;
        }
        let pieces = word::parse(&word.value, &ParserOptions::default()).ok()?;
        self.pieces(&word.value, &pieces, false)
    }

    /// Notes the commands that a text runs in which quotes may mean nothing, as in a here-document.
    fn quoted(&mut self, text: &str) -> Option<()> {
        if !text.contains("$(") && !text.contains('`') {
            return Some(());
        }
        // Once a double quote had ended the word, single ones could hide a substitution.
        if text.contains('"') && text.contains('\'') {
            return None;
        }
        self.word(&format!("\"{text}\"").into()).map(drop)
    }

    fn pieces(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        is_quoted: bool,
    ) -> Option<Option<String>> {
        let mut value = Some(String::new());
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let literal = match piece {
                WordPiece::Text(text) if !is_quoted && text.contains(['*', '?', '[', '{']) => None,
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => Some(text.clone()),
                WordPiece::EscapeSequence(text) => text.get(1..).map(Into::into),
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(source, inner, true)?
                }
                WordPiece::CommandSubstitution(script)
                | WordPiece::BackquotedCommandSubstitution(script) => {
                    let first = self.commands.len();
                    self.script(script)?;
                    self.commands[first..].iter_mut().for_each(|it| it.is_captured = true);
                    None
                }
                // What follows the `$` may hold substitutions of its own.
                WordPiece::ParameterExpansion(_) | WordPiece::ArithmeticExpression(_) => {
                    self.quoted(source.get(start_index + 1..*end_index)?).map(|()| None)?
                }
                WordPiece::AnsiCQuotedText(_) | WordPiece::TildePrefix(_) => None,
            };
            value = value.zip(literal).map(|(value, literal)| value + &literal);
        }
        Some(value)
    }
}

fn sends_output_to_file(item: &Item) -> bool {
    use ast::IoFileRedirectKind::{Append, Clobber, Write};
    use ast::IoRedirect::{File, OutputAndError};
    matches!(
        item,
        Item::IoRedirect(File(None | Some(1), Write | Append | Clobber, _) | OutputAndError(..))
    )
}

fn is_shallow(tokens: &[Token]) -> bool {
    let (mut compounds, mut open) = (0, Vec::new());
    for token in tokens.iter().map(Token::to_str) {
        let closing = match token {
            "(" => ")",
            "{" => "}",
            "if" => "fi",
            "case" => "esac",
            "for" | "while" | "until" => "done",
            _ => {
                open.pop_if(|closing| *closing == token);
                continue;
            }
        };
        compounds += 1;
        open.push(closing);
        if compounds > MOST_COMPOUNDS || open.len() > DEEPEST_NESTING {
            return false;
        }
    }
    true
}

fn is_shallow_word(word: &str) -> bool {
    let mut depth = 0_usize;
    word.bytes().all(|byte| {
        match byte {
            b'(' | b'{' | b'[' => depth += 1,
            b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth <= DEEPEST_NESTING
    })
}
